"""The data folder, and the keys that are derived from its secret key."""

import hmac

from workbench import environment

DATA_DIR = environment.data_dir()
_MASTER_KEY = environment.master_key(DATA_DIR).encode()
SECRET_KEY = hmac.new(_MASTER_KEY, b"django signing", "sha256").hexdigest()
ENCRYPTION_KEY = hmac.digest(_MASTER_KEY, b"secrets at rest", "sha256")
