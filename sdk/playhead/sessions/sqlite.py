import asyncio
import functools
import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

from playhead.entries import Entry, EntryId, dump_entry, files_of, load_entry
from playhead.errors import StoreError
from playhead.generation import Generation
from playhead.sessions import packing, store

T = TypeVar("T")
_APPLICATION_ID = int.from_bytes(b"PlHd")
_VERSION = 1
_SCHEMA = (
    "CREATE TABLE entries (id TEXT PRIMARY KEY, parent TEXT REFERENCES entries, data TEXT NOT NULL)",
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, tip TEXT NOT NULL REFERENCES entries)",
    "CREATE TABLE segments (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE generations (
        id TEXT PRIMARY KEY REFERENCES entries, base TEXT REFERENCES generations,
        manifest TEXT NOT NULL, record BLOB NOT NULL)""",
    "CREATE TABLE files (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE inbox (id TEXT PRIMARY KEY, session TEXT NOT NULL, data TEXT NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)
_PATH = """
    WITH RECURSIVE path(parent, data, steps) AS (
        SELECT parent, data, 0 FROM entries WHERE id = ?
        UNION ALL SELECT e.parent, e.data, steps + 1 FROM entries e JOIN path ON e.id = path.parent)
    SELECT parent, data FROM path ORDER BY steps DESC"""
_MANIFESTS = """
    WITH RECURSIVE chain(base, manifest, steps) AS (
        SELECT base, manifest, 0 FROM generations WHERE id = ?
        UNION ALL SELECT g.base, g.manifest, steps + 1 FROM generations g JOIN chain ON g.id = chain.base)
    SELECT manifest FROM chain ORDER BY steps DESC"""


class SQLiteStore:
    """Keeps any number of sessions in one file, which several processes may share."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if str(path) in ("", ":memory:"):
            raise StoreError("SQLiteStore needs a file. For sessions in memory, use MemoryStore().")
        self.file = Path(path).expanduser().resolve()
        self._lock = threading.Lock()
        # Not the loop's own pool: tools that block could fill that, and then not even a stop could be written.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="session store")
        self._packer = packing.Packer(self._manifests)
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.file, timeout=30, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Cannot open {self.file}: {error}.") from error
        try:
            self._transaction(self._prepare, write=True)
            self._tune()
        except StoreError:
            self._db.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        import filelock  # Slow to import, and programs that keep sessions in memory never need it.

        # The system drops a file lock when its process dies. That tells a crashed run from a slow one with no clock.
        name = hashlib.sha256(session.encode()).hexdigest()[:32]
        lock = filelock.FileLock(f"{self.file}-locks/{name}", timeout=0, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise store.busy(session) from None
        except OSError as error:
            raise StoreError(f"Cannot make a lock file beside {self.file}: {error}.") from error
        try:
            yield
        finally:
            lock.release()

    async def branch(self, session: str) -> Sequence[Entry]:
        return await self._run(lambda: self._branch(session))

    async def path(self, entry: EntryId) -> Sequence[Entry]:
        return await self._run(lambda: self._path(entry))

    async def append(
        self, session: str, entries: Sequence[Entry], *, after: EntryId | None, generation: Generation | None = None
    ) -> None:
        def write() -> None:
            if self._tip(session) != after:
                raise store.moved(session)
            if inbox := self._inbox(session):
                gone = {entry.id for entry in inbox} - {entry.id for entry in store.left_in(inbox, entries)}
                self._db.executemany("DELETE FROM inbox WHERE id = ?", [(id,) for id in gone])
            self._add(session, after, entries)
            if generation:
                self._save(generation)

        await self._run(write, write=True)

    async def post(self, session: str, entry: Entry) -> None:
        def write() -> None:
            store.require_open(session, self._branch(session))
            self._db.execute("INSERT INTO inbox VALUES (?, ?, ?)", (entry.id, session, dump_entry(entry)))
            self._keep_files(entry)

        await self._run(write, write=True)

    async def inbox(self, session: str) -> Sequence[Entry]:
        return await self._run(lambda: self._inbox(session))

    async def move(self, session: str, to: EntryId, entries: Sequence[Entry]) -> None:
        await self._run(lambda: self._add(session, to, entries), write=True)

    async def generation(self, id: EntryId) -> Generation | None:
        def read() -> Generation | None:
            row = self._db.execute("SELECT record FROM generations WHERE id = ?", (id,)).fetchone()
            return packing.unpack(id, row[0], self._manifests(id), self._segments, self._file) if row else None

        return await self._run(read)

    async def _run(self, work: Callable[[], T], *, write: bool = False) -> T:
        transaction = functools.partial(self._transaction, work, write=write)
        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    def _transaction(self, work: Callable[[], T], *, write: bool) -> T:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work()
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use {self.file} as a session store: {error}.") from error

    def _prepare(self) -> None:
        (application,) = self._db.execute("PRAGMA application_id").fetchone()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if not application and not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _SCHEMA:
                self._db.execute(statement)
        elif application != _APPLICATION_ID:
            raise StoreError(f"{self.file} is another program's database. Give the session store a file of its own.")
        elif version > _VERSION:
            raise StoreError(f"{self.file} was written by a newer Playhead (format {version}). Upgrade to open it.")

    def _tune(self) -> None:
        # SQLite refuses to enter WAL mode while another process holds the file, and does not wait. Whichever
        # process succeeds sets the mode for all, and the store is correct without it.
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA foreign_keys = ON")

    def _tip(self, session: str) -> EntryId | None:
        row = self._db.execute("SELECT tip FROM sessions WHERE id = ?", (session,)).fetchone()
        return str(row[0]) if row else None

    def _branch(self, session: str) -> list[Entry]:
        if (tip := self._tip(session)) is None:
            return []
        if not (path := self._path(tip)):
            raise StoreError(f"{self.file} is damaged: the last entry of session {session!r} is missing.")
        return path

    def _path(self, tip: EntryId) -> list[Entry]:
        rows = self._db.execute(_PATH, (tip,)).fetchall()
        if rows and rows[0][0] is not None:
            raise StoreError(f"{self.file} is damaged: entry {rows[0][0]} is missing.")
        return [load_entry(data, self._file) for _, data in rows]

    def _add(self, session: str, tip: EntryId | None, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._db.execute("INSERT INTO entries VALUES (?, ?, ?)", (entry.id, tip, dump_entry(entry)))
            tip = entry.id
            self._keep_files(entry)
        if tip is not None:
            self._db.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?)", (session, tip))

    def _inbox(self, session: str) -> list[Entry]:
        rows = self._db.execute("SELECT data FROM inbox WHERE session = ? ORDER BY rowid", (session,))
        return [load_entry(data, self._file) for (data,) in rows]

    def _keep_files(self, entry: Entry) -> None:
        for file in files_of(entry):
            if not self._db.execute("SELECT 1 FROM files WHERE digest = ?", (file.digest,)).fetchone():
                self._db.execute("INSERT INTO files VALUES (?, ?)", (file.digest, file.data))

    def _save(self, generation: Generation) -> None:
        record = packing.pack_record(generation)
        if self._db.execute("UPDATE generations SET record = ? WHERE id = ?", (record, generation.id)).rowcount:
            return
        request = self._packer.pack(generation)
        self._db.executemany("INSERT OR IGNORE INTO segments VALUES (?, ?)", request.segments.items())
        row = (generation.id, request.base, request.manifest, record)
        self._db.execute("INSERT INTO generations VALUES (?, ?, ?, ?)", row)

    def _file(self, digest: str) -> bytes:
        query = "SELECT data FROM files WHERE digest = ?"
        if not (row := self._transaction(lambda: self._db.execute(query, (digest,)).fetchone(), write=False)):
            raise StoreError(f"{self.file} is damaged: the file {digest} is missing.")
        return bytes(row[0])

    def _manifests(self, generation: EntryId) -> list[str]:
        return [manifest for (manifest,) in self._db.execute(_MANIFESTS, (generation,))]

    def _segments(self, digests: Collection[str]) -> dict[str, bytes]:
        query = "SELECT digest, data FROM segments WHERE digest IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(query, (json.dumps(list(digests)),)))
