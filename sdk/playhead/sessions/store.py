from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from playhead.entries import Entry, EntryId
from playhead.errors import SessionConflict
from playhead.generation import Generation


class SessionStore(Protocol):
    """Entries form a tree, and a session is a named tip into it."""

    def claim(self, session: str) -> AbstractAsyncContextManager[None]:
        """Hold the session for one writer, or raise `SessionConflict`. A claim ends with its process."""

    async def branch(self, session: str) -> Sequence[Entry]:
        """The entries from the root to the session's tip. Empty for an unknown session."""

    async def append(
        self, session: str, entries: Sequence[Entry], *, after: EntryId | None, generation: Generation | None = None
    ) -> None:
        """Add entries at the tip and save the generation, all or nothing.

        Raises `SessionConflict` unless the tip is `after`. A generation is saved again as its call goes on.
        The content of the entries' files is kept by digest, and `load_entry` is given the way to read it.
        """

    async def path(self, entry: EntryId) -> Sequence[Entry]:
        """The entries from the root to this one. Empty for an unknown entry."""

    async def move(self, session: str, to: EntryId, entries: Sequence[Entry]) -> None:
        """Point the session, new or not, at `to` and add entries there, all or nothing."""

    async def generation(self, id: EntryId) -> Generation | None: ...


def busy(session: str) -> SessionConflict:
    return SessionConflict(f"Session {session!r} is already running. Wait for that run, or stop it.")


def moved(session: str) -> SessionConflict:
    return SessionConflict(f"Session {session!r} was changed by another writer, so nothing was added.")
