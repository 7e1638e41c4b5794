"""From a folder to a snapshot, and back."""

import hashlib
import io
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from playhead.tools.sandbox.base import MIB
from playhead.tools.workspace.folder import Folder, Item, join
from playhead.tools.workspace.snapshots import MAX_DEPTH, Node, SnapshotError, Snapshots, read_json, write_json

_SETTLED = 2 * 10**9
"""Nanoseconds. A file that changed more recently could change again and keep its timestamp."""


@dataclass(frozen=True)
class Quota:
    max_bytes: int
    max_items: int

    def check(self, size: int, items: int) -> None:
        if size > self.max_bytes or items > self.max_items:
            raise SnapshotError(
                f"A workspace may hold {self.max_bytes / MIB:,g} MiB in {self.max_items:,} files and folders, "
                "and this is more. Delete some, or raise the limit."
            )


class Mirror:
    """A folder, and what is known of its files, so that those which did not change are not read again."""

    def __init__(self, folder: Folder, snapshots: Snapshots, index: Path) -> None:
        self._folder = folder
        self._snapshots = snapshots
        self._index = index
        self._known = read_json(index)

    def take(self, quota: Quota) -> str:
        """Pipes, sockets and devices are left out."""
        began, items = time.time_ns(), self._scan(quota)
        listings: dict[str, dict[str, Node]] = defaultdict(dict)
        known = {}
        for item in reversed(items[1:]):
            node = self._node(item, listings.pop(item.path, {}))
            listings[item.path.rpartition("/")[0]][item.name] = node
            if item.kind == "file" and item.status.st_ctime_ns < began - _SETTLED:
                known[item.path] = f"{_stamp(item)} {node.value}"
        if known != self._known:
            write_json(self._index, known)
        return self._snapshots.put_folder(listings[""]).value

    def restore(self, snapshot: str) -> None:
        """Only what differs is written."""
        self._restore(self._folder.get(""), snapshot)

    def _scan(self, quota: Quota) -> list[Item]:
        """Before anything is copied, so that too large a folder costs no space."""
        items: list[Item] = []
        size = 0
        for item in self._folder.walk(self._folder.get("")):
            size += item.size if item.kind == "file" else 0
            quota.check(size, len(items))
            if item.path.count("/") >= MAX_DEPTH:
                raise SnapshotError(f"{item.path[:80]}… is more than {MAX_DEPTH} folders deep. Delete it.")
            if item.kind != "special":
                items.append(item)
        return items

    def _node(self, item: Item, listing: dict[str, Node]) -> Node:
        if item.kind == "folder":
            return self._snapshots.put_folder(listing, item.mode)
        if item.kind == "link":
            return Node("link", self._folder.target(item.path))
        if (digest := self._digest(item)) and self._snapshots.has_file(digest):
            return Node("file", digest, item.mode, item.size)
        with self._folder.open(item.path) as file:
            return self._snapshots.put_file(file, item.mode)

    def _digest(self, item: Item) -> str | None:
        stamp, _, digest = str(self._known.get(item.path, "")).partition(" ")
        return digest if stamp == _stamp(item) else None

    def _restore(self, folder: Item, digest: str) -> None:
        wanted, present = self._snapshots.listing(digest), {}
        for item in self._folder.unlocked_items(folder):
            if item.name in wanted and self._can_stay(item, wanted[item.name]):
                present[item.name] = item
            else:
                self._folder.remove(item.path)
        for name, node in wanted.items():
            path = join(folder.path, name)
            if name not in present:
                self._make(path, node)
            if node.kind == "folder":
                self._restore(self._folder.get(path), node.value)
                if self._folder.get(path).mode != node.mode:
                    self._folder.set_mode(path, node.mode)

    def _can_stay(self, item: Item, node: Node) -> bool:
        if item.kind != node.kind or item.kind == "folder":
            return item.kind == node.kind
        if item.kind == "link":
            return self._folder.target(item.path) == node.value
        if (item.size, item.mode) != (node.size, node.mode):
            return False
        if digest := self._digest(item):
            return digest == node.value
        with self._folder.open(item.path) as file:
            return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest() == node.value

    def _make(self, path: str, node: Node) -> None:
        if node.kind == "folder":
            self._folder.make_folder(path)
        elif node.kind == "link":
            self._folder.make_link(path, node.value)
        else:
            with self._snapshots.open(node) as source:
                self._folder.write(path, source, node.mode)


def _stamp(item: Item) -> str:
    """No program can set the time of a file's last change of status."""
    return f"{item.status.st_ino}:{item.size}:{item.status.st_mtime_ns}:{item.status.st_ctime_ns}"
