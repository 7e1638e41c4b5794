"""Keeps states of folders. Each file's content and each folder's listing is stored once, under its SHA-256."""

import hashlib
import io
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from playhead.errors import PlayheadError
from playhead.tools.sandbox.base import MIB
from playhead.tools.workspace.folder import Kind, join

MAX_DEPTH = 100
_DIGEST = re.compile(r"[0-9a-f]{64}")


class SnapshotError(PlayheadError):
    code = "snapshot_error"


class Node(NamedTuple):
    kind: Kind
    value: str
    """The digest of a file's content or of a folder's listing, or the target of a link."""
    mode: int = 0o755
    size: int = 0
    """Of a folder: that of all the files under it."""
    items: int = 1
    """Itself, and all that is under it."""


class Snapshots:
    """A snapshot's id is the digest of its top folder's listing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def held(self, *, alone: bool = False) -> Iterator[None]:
        """Writers hold the store together, until something names what they wrote. `collect` holds it alone."""
        import fcntl

        self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (self.path / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield

    def has(self, snapshot: str) -> bool:
        return bool(_DIGEST.fullmatch(snapshot)) and self._place("folders", snapshot).exists()

    def has_file(self, digest: str) -> bool:
        return self._place("files", digest).exists()

    def open(self, file: Node) -> IO[bytes]:
        return self._place("files", file.value).open("rb")

    def listing(self, digest: str | None) -> dict[str, Node]:
        stored = json.loads(self._place("folders", digest).read_bytes()) if digest else {}
        return {name: Node(*fields) for name, fields in stored.items()}

    def find(self, snapshot: str | None, path: str) -> Node | None:
        node: Node | None = Node("folder", snapshot or "")
        for name in filter(None, path.split("/")):
            node = self.listing(node.value).get(name) if node and node.kind == "folder" else None
        return node

    def put_file(self, source: IO[bytes], mode: int, spend: Callable[[int], None] = lambda size: None) -> Node:
        """`spend` is told of each piece before it is written, and may raise."""
        digest, size = self._put("files", source, spend)
        return Node("file", digest, mode, size)

    def put_folder(self, listing: Mapping[str, Node], mode: int = 0o755) -> Node:
        data = json.dumps(listing, sort_keys=True, separators=(",", ":")).encode()
        if not self.has(digest := hashlib.sha256(data).hexdigest()):
            self._put("folders", io.BytesIO(data), lambda size: None)
        nodes = listing.values()
        return Node("folder", digest, mode, sum(node.size for node in nodes), 1 + sum(node.items for node in nodes))

    def changed(self, snapshot: str | None, changes: Mapping[str, Node | None], mode: int = 0o755) -> Node:
        """With these paths put in, or taken out for None. A folder that is put in joins one that is there."""
        listing = self.listing(snapshot)
        inner: dict[str, dict[str, Node | None]] = defaultdict(dict)
        for path, node in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                inner[name][rest] = node
            elif node is None:
                listing.pop(name, None)
            elif name not in listing or "folder" not in (node.kind, listing[name].kind):
                listing[name] = node
            elif node.kind != listing[name].kind:
                raise _clash(name)
        for name, within in inner.items():
            if (folder := listing.get(name, Node("folder", ""))).kind != "folder":
                raise _clash(name)
            listing[name] = self.changed(folder.value, within, folder.mode)
        return self.put_folder(listing, mode)

    def written(
        self, before: str | None, after: str, *, without: Collection[str] = (), under: str = ""
    ) -> Iterator[tuple[str, Node]]:
        """The files whose content is new in `after`, apart from those under these names."""
        old = self.listing(before)
        for name, node in self.listing(after).items():
            earlier = old[name].value if name in old and old[name].kind == node.kind else None
            if name in without or earlier == node.value:
                continue
            if node.kind == "folder":
                yield from self.written(earlier, node.value, without=without, under=join(under, name))
            elif node.kind == "file":
                yield join(under, name), node

    def collect(self, wanted: Callable[[], Iterable[str]]) -> None:
        """Remove all that these snapshots do not hold. They are asked for once no other can be in the making."""
        with self.held(alone=True):
            waiting = set(filter(self.has, wanted()))
            kept: dict[str, set[str]] = {"folders": set(), "files": set(), "drafts": set()}
            while waiting:
                kept["folders"].add(digest := waiting.pop())
                nodes = self.listing(digest).values()
                kept["files"].update(node.value for node in nodes if node.kind == "file")
                waiting.update({node.value for node in nodes if node.kind == "folder"} - kept["folders"])
            for shelf, names in kept.items():
                for path in (self.path / shelf).glob("*/*"):
                    if path.name not in names:
                        path.unlink()

    def _place(self, shelf: str, digest: str) -> Path:
        """Listings lie apart from files, or an imported id could pass off a file that someone wrote as a listing."""
        return self.path / shelf / digest[:2] / digest

    def _put(self, shelf: str, source: IO[bytes], spend: Callable[[int], None]) -> tuple[str, int]:
        digest, draft = hashlib.sha256(), self.path / "drafts" / "new" / secrets.token_hex(8)
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                while piece := source.read(MIB):
                    spend(len(piece))
                    digest.update(piece)
                    file.write(piece)
                size = file.tell()
            if not (place := self._place(shelf, digest.hexdigest())).exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(place)
        finally:
            draft.unlink(missing_ok=True)
        return digest.hexdigest(), size


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
    draft.write_text(json.dumps(value), encoding="ascii")
    draft.replace(path)


def read_json(path: Path) -> dict[str, object]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _clash(name: str) -> SnapshotError:
    return SnapshotError(f"{name} would be both a folder and a file or link. Rename or remove one of them.")
