"""The names and the address under which people reach the server."""

from workbench import environment

PUBLIC_URL = environment.text("URL").rstrip("/")
_HOST = environment.text("HOST", "127.0.0.1")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *environment.names("ALLOWED_HOSTS")]
if _HOST not in ("0.0.0.0", "::"):
    ALLOWED_HOSTS.append(f"[{_HOST}]" if ":" in _HOST else _HOST)
