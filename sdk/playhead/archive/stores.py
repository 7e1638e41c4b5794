"""Moves a session between a file and any store."""

from dataclasses import replace

from playhead.archive.contents import Archive
from playhead.archive.reading import loads
from playhead.archive.writing import dumps
from playhead.entries import Entry, EntryId, ModelCalled
from playhead.errors import ConfigError
from playhead.generation import Generation
from playhead.request import Part
from playhead.sessions import Session, SessionStore


async def export_session(session: Session, *, title: str = "") -> bytes:
    """The file for the session's active branch."""
    entries = await session.entries()
    generations: list[Generation] = []
    seen: dict[Part, Part] = {}  # A database gives each request its own copy of the parts that it shares.
    for entry in entries:
        if isinstance(entry, ModelCalled) and (generation := await session.store.generation(entry.id)):
            parts = tuple(seen.setdefault(part, part) for part in generation.request.parts)
            generations.append(replace(generation, request=replace(generation.request, parts=parts)))
    return dumps(Archive(entries, generations, title))


async def import_session(data: bytes | str, store: SessionStore | None = None, *, id: str | None = None) -> Session:
    """A new session from a file. One that is refused raises `ArchiveError`, and nothing is written."""
    archive = loads(data).adopted()
    session = Session(store)
    if id is not None and await Session(session.store, id).entries():
        raise ConfigError(f"There is already a session called {id!r}. Give the import another id.")
    async with session.store.claim(session.id):
        await _write(archive, session)
    # A store takes one generation at a time. The name is given last, so that it never stands for half an import.
    return session if id is None else await session.fork(id=id)


async def _write(archive: Archive, session: Session) -> None:
    generations = {generation.id: generation for generation in archive.generations}
    tip: EntryId | None = None
    batch: list[Entry] = []
    for entry in archive.entries:
        batch.append(entry)
        if entry.id in generations or entry is archive.entries[-1]:
            await session.store.append(session.id, batch, after=tip, generation=generations.get(entry.id))
            tip, batch = entry.id, []
