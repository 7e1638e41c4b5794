# Lets agents run commands. Docker's defaults keep bubblewrap from making a user namespace and mounting /proc in it.
# This lifts them for the whole container, which still runs without root and without capabilities.
x-namespaces: &namespaces
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
    - no-new-privileges=true

services:
  server: *namespaces
  worker: *namespaces
