"""Reads `PLAYHEAD_*` variables, and prepares the data folder."""

import csv
import os
import secrets
import tempfile
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured

_SHORTEST_KEY = 32


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"PLAYHEAD_{name}", "").strip() or default


def flag(name: str) -> bool:
    value = text(name, "0").lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ImproperlyConfigured(f"PLAYHEAD_{name} must be 1 or 0, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def number(name: str, default: int) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < 1:
        raise ImproperlyConfigured(f"PLAYHEAD_{name} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def names(name: str) -> list[str]:
    """Separated by commas. One that holds a comma is put in double quotes."""
    rows = csv.reader(text(name).splitlines(), skipinitialspace=True)
    return [part.strip() for row in rows for part in row if part.strip()]


def joined(values: list[str]) -> str:
    """What `names` reads back as these."""
    return ",".join('"' + value.replace('"', '""') + '"' for value in values)


def data_dir() -> Path:
    folder = Path(text("DATA_DIR") or platformdirs.user_data_dir("playhead", appauthor=False)).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} as the data folder: {error.strerror}. Choose another with --data-dir."
        ) from error
    return folder


def master_key(folder: Path) -> str:
    """The key that all others are derived from. It is made at first start, unless the environment gives it."""
    path = folder / "secret.key"
    if key := text("SECRET_KEY"):
        source = "PLAYHEAD_SECRET_KEY"
    else:
        try:
            if not path.exists():
                _create_key(path)
            key, source = path.read_text(encoding="utf-8-sig").strip(), str(path)
        except (OSError, UnicodeError) as error:
            raise ImproperlyConfigured(f"Cannot read or make the key {path}: {error}.") from error
    if len(key) < _SHORTEST_KEY:
        raise ImproperlyConfigured(f"The key in {source} must have at least {_SHORTEST_KEY} characters.")
    return key


def _create_key(path: Path) -> None:
    import filelock  # Only a first start pays for the import.

    # Two commands may start at once, and neither may see half a key or replace the other's.
    with filelock.FileLock(path.with_name("setup.lock")):
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:  # Made with mode 600.
                draft.write(secrets.token_urlsafe(48) + "\n")
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(path)
