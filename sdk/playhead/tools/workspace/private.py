"""A folder for each session, which follows the session's branch from snapshot to snapshot."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from filelock import FileLock

from playhead.errors import ConfigError
from playhead.tools.sandbox.base import MIB
from playhead.tools.workspace.folder import Folder
from playhead.tools.workspace.snapshots import Snapshots, read_json, write_json
from playhead.tools.workspace.syncing import Mirror, Quota

MAX_BYTES = 1024 * MIB
MAX_ITEMS = 100_000
MISSING = (
    "The files that this session had are not here, as happens when a session is imported. "
    "Its workspace starts as a new session's does."
)


class PrivateFolders:
    """Gives each session its own folder under `home`, empty or a copy of `seed`, and keeps their snapshots there."""

    def __init__(
        self,
        home: str | os.PathLike[str],
        *,
        seed: str | os.PathLike[str] | None = None,
        max_bytes: int = MAX_BYTES,
        max_items: int = MAX_ITEMS,
    ) -> None:
        self.home = Path(home).expanduser().resolve()
        self.seed = None if seed is None else Path(seed).expanduser().resolve()
        if self.seed and self.home.is_relative_to(self.seed):
            raise ConfigError(f"{self.home} lies in the seed, which would copy itself. Choose a home outside it.")
        self.quota = Quota(max_bytes, max_items)
        self.snapshots = Snapshots(self.home / "snapshots")

    def of(self, session: str) -> "Checkout":
        name = session if re.fullmatch(r"[a-z0-9-]{1,64}", session) else f"_{_digest(session)}"
        return Checkout(self, self.home / "sessions" / name)

    def checkouts(self) -> list["Checkout"]:
        return [Checkout(self, path) for path in (self.home / "sessions").glob("*")]

    def fresh(self) -> str:
        """The snapshot that a new session starts with. The caller holds the store."""
        if self.seed is None:
            return self.snapshots.put_folder({}).value
        if not self.seed.is_dir():
            raise ConfigError(f"The seed {self.seed} is not a folder. Make it, or name another.")
        index = self.home / "seeds" / f"{_digest(str(self.seed))}.json"
        return Mirror(Folder(self.seed), self.snapshots, index).take(self.quota)

    def collect(self, saved: Callable[[], Iterable[str]]) -> None:
        """Free all but the snapshots that `saved` gives, which are those that any stored entry names."""
        # The folders first: a snapshot that has left their lists is in an entry by then.
        self.snapshots.collect(lambda: [*(each for folder in self.checkouts() for each in folder.lineage), *saved()])


class Checkout:
    """One session's folder. Its record lies beside it, where no command reaches."""

    def __init__(self, folders: PrivateFolders, path: Path) -> None:
        self.path = path
        self.folder = Folder(path / "files")
        self._folders = folders
        self._record = path / "record.json"

    @property
    def lineage(self) -> list[str]:
        """The snapshot that the branch is known to have, then a later one whose entry may not have been stored."""
        return cast(list[str], read_json(self._record).get("lineage", []))

    def is_ahead(self, saved: str | None, *, interrupted: bool) -> bool:
        """Whether the folder holds work that was done on this branch since `saved`, and that no entry has."""
        has_more = interrupted or bool(read_json(self._record).get("unsaved"))
        return has_more and (saved or "") in self.lineage and self.folder.root.is_dir()

    def prepare(self, saved: str | None, *, interrupted: bool) -> list[str]:
        """Make the folder what the branch expects. Returns notices."""
        with self._mirror() as mirror:
            if self.is_ahead(saved, interrupted=interrupted):
                self._note([saved or ""], unsaved=True)
                return []
            is_kept = saved is not None and self._folders.snapshots.has(saved)
            snapshot = saved if saved and is_kept else self._folders.fresh()
            self._note([])  # Half a restored folder descends from nothing.
            self.folder.root.mkdir(exist_ok=True)
            mirror.restore(snapshot)
            self._note([saved or ""])
            return [] if is_kept or saved is None else [MISSING]

    def save(self) -> str:
        with self._mirror() as mirror:
            try:
                snapshot = mirror.take(self._folders.quota)
            except Exception:
                self.mark_unsaved()
                raise
            self._note([*self.lineage[-1:], snapshot])
            return snapshot

    def peek(self) -> str:
        """A snapshot that is no step of the folder's own. The caller holds the store."""
        with self._mirror() as mirror:
            return mirror.take(self._folders.quota)

    def mark_unsaved(self) -> None:
        if lineage := self.lineage:
            self._note(lineage, unsaved=True)

    def confirm(self, snapshot: str) -> None:
        """An entry names this snapshot now, so a branch that is still at the one before is another branch."""
        if self.lineage[1:] == [snapshot]:
            self._note([snapshot])

    def remove(self) -> None:
        if self.path.exists():
            Folder(self.path.parent).remove(self.path.name)

    def _note(self, lineage: list[str], *, unsaved: bool = False) -> None:
        write_json(self._record, {"lineage": lineage, "unsaved": unsaved})

    @contextmanager
    def _mirror(self) -> Iterator[Mirror]:
        self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
        # A stop does not wait for a thread, which may so still be restoring when the next run begins.
        with FileLock(self.path / "lock"), self._folders.snapshots.held():
            yield Mirror(self.folder, self._folders.snapshots, self.path / "index.json")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
