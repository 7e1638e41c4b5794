"""What an archive holds, and how that becomes a session of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from playhead import items, transitions
from playhead.context import Context
from playhead.entries import (
    CallAnswered,
    CallDecided,
    CallReleased,
    CallStarted,
    CallSuspended,
    Compacted,
    CompactionStarted,
    Decided,
    Entry,
    EntryId,
    GuardrailChecked,
    HandedOff,
    ItemEdited,
    MessagePinned,
    OutputAdded,
    TrustEnded,
    new_id,
)
from playhead.errors import PlayheadError
from playhead.generation import Generation
from playhead.request import Origin, Part
from playhead.standing import Standing
from playhead.state import RunState


class ArchiveError(PlayheadError):
    """A file cannot be read as a session, or a session cannot be written in the form asked for."""

    code = "archive_error"


@dataclass(frozen=True)
class Archive:
    entries: Sequence[Entry] = field(repr=False)
    """One branch, oldest first."""
    generations: Sequence[Generation] = field(repr=False)
    """One for each `ModelCalled` entry, in their order."""
    title: str = ""

    def adopted(self) -> "Archive":
        """As an import stores it: under new ids, and with nothing left open that a later run could pick up."""
        ids = {entry.id: new_id() for entry in self.entries}
        entries = [_renamed(entry, ids) for entry in _with_call_ids(self.entries)]
        return Archive(
            [*entries, *transitions.branch_off(RunState.of(entries), Standing(entries))],
            _renamed_generations(self.generations, ids),
            self.title,
        )


def _with_call_ids(entries: Sequence[Entry]) -> list[Entry]:
    """A call without a usable id is sent under one made from its entry's id. Later requests must go on using it."""
    context, found = Context(), []
    for entry in entries:
        context.apply(entry)
        if isinstance(entry, OutputAdded) and items.kind_of(entry.item) == "function_call":
            entry = entry.model_copy(update={"item": context.items[-1].item})
        found.append(entry)
    return found


def _renamed(entry: Entry, ids: Mapping[EntryId, EntryId]) -> Entry:
    update: dict[str, object] = {"id": ids[entry.id]}
    match entry:
        case CallStarted() | CallSuspended() | CallDecided() | CallReleased() | CallAnswered():
            update["call"] = ids[entry.call]
        case CompactionStarted() | Compacted():
            update["through"] = ids[entry.through]
        case ItemEdited() | MessagePinned():
            update["entry"] = ids[entry.entry]
        case GuardrailChecked(about=about) | Decided(about=str(about)):
            update["about"] = ids.get(about, about)
        case TrustEnded(trust=str(trust)):
            update["trust"] = ids.get(trust, trust)
        case HandedOff(hidden=list(hidden)):
            update["hidden"] = [ids.get(each, each) for each in hidden]
    return entry.model_copy(update=update)


def _renamed_generations(generations: Sequence[Generation], ids: Mapping[EntryId, EntryId]) -> list[Generation]:
    @cache  # So that requests go on sharing their parts.
    def renamed(part: Part) -> Part:
        kind, ref = part.origin
        return replace(part, origin=Origin(kind, ids.get(ref, ref))) if kind == "entry" else part

    found: list[Generation] = []
    for generation in generations:
        request = generation.request
        repairs = tuple(repair._replace(entry=ids.get(repair.entry, repair.entry)) for repair in request.repairs)
        found.append(
            replace(
                generation,
                id=ids[generation.id],
                previous=found[-1].id if found else None,
                status="interrupted" if generation.status == "running" else generation.status,
                request=replace(request, parts=tuple(map(renamed, request.parts)), repairs=repairs),
            )
        )
    return found
