"""SQLite in the data folder, or the PostgreSQL database that PLAYHEAD_DATABASE_URL names."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured

from workbench import environment
from workbench.settings.folder import DATA_DIR

DATABASE_CONNECTIONS = environment.number("DATABASE_CONNECTIONS", 20)

_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": DATA_DIR / "playhead.sqlite3",
    # A deferred transaction that goes on to write fails at once when another has written; this one waits.
    "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL"},
}
_FORM = "postgresql://USER:PASSWORD@HOST:5432/DATABASE"


def _postgresql(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError, conninfo  # Only those who use it pay for the import.

    if not url.startswith(("postgresql://", "postgres://")):
        raise ImproperlyConfigured(f"PLAYHEAD_DATABASE_URL must look like {_FORM}. Leave it out to use SQLite.")
    try:
        given: dict[str, Any] = conninfo.conninfo_to_dict(url)
    except ProgrammingError:  # Its message quotes the URL, password and all.
        raise ImproperlyConfigured(
            f"PLAYHEAD_DATABASE_URL cannot be read as {_FORM}. Special characters must be percent-encoded."
        ) from None
    if not given.get("dbname"):
        raise ImproperlyConfigured(f"PLAYHEAD_DATABASE_URL names no database. It must look like {_FORM}.")
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": given.pop("dbname"),
        **{name.upper(): given.pop(name, "") for name in ("user", "password", "host", "port")},
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            "connect_timeout": 10,
            "application_name": "playhead",
            **given,
            "pool": {"min_size": 1, "max_size": DATABASE_CONNECTIONS, "timeout": 10},
        },
    }


_URL = environment.text("DATABASE_URL")
DATABASES: dict[str, dict[str, Any]] = {"default": _postgresql(_URL) if _URL else _SQLITE}
