"""The content of attached files. Each is kept once in the data folder, for as long as a row refers to it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings

from playhead import File
from playhead.errors import StoreError


def read(digest: str) -> bytes:
    try:
        return _path(digest).read_bytes()
    except OSError as error:
        raise StoreError(f"A file's content cannot be read from the data folder: {error.strerror}.") from None


def write(files: Iterable[File]) -> None:
    for file in files:
        if (path := _path(file.digest)).exists():
            continue
        path.parent.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        # Under its own name only once it is whole, since the name is taken as proof of the content.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            try:
                draft.write(file.data)
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(path)
            finally:
                Path(draft.name).unlink(missing_ok=True)


def remove(digest: str) -> None:
    _path(digest).unlink(missing_ok=True)


def _path(digest: str) -> Path:
    return Path(settings.DATA_DIR, "files", digest[:2], digest)
