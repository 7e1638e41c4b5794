"""What people can do about a session's context: compact it, pin messages, and see how full it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.common.errors import Conflict
from apps.sessions import branches, journal, services, transcript
from apps.sessions.models import Entry, Run, Session
from playhead import entries, transitions
from playhead.context import Context
from playhead.errors import ConfigError, SessionConflict
from playhead.prompt import Instruction, Setup
from playhead.state import RunState

_COUNTS = ("reply_ended", "compacted", "compaction_failed")
_LOOK_BACK = 5


@transaction.atomic
def compact(session: Session) -> Run:
    """Queue a run that makes one pass and ends."""
    session = services.locked(session.pk)
    agent, branch = session.agent, branches.entries_to(session.tip_id)
    setup = Setup((Instruction(agent.instructions),))  # Only its size matters here, and only roughly.
    with _as_conflict(SessionConflict, ConfigError):
        facts = transitions.compact(RunState.of(branch), Context(branch), agent.name, setup, agent.context_window)
    return services.queue(session, facts)


@transaction.atomic
def pin(session: Session, entry: UUID, *, pinned: bool = True) -> None:
    session = services.locked(session.pk)
    branch = branches.entries_to(session.tip_id)
    context = Context(branch)
    was_pinned = str(entry) in context.pinned
    try:
        with _as_conflict(SessionConflict):
            facts = transitions.pin(RunState.of(branch), context, str(entry), pinned=pinned)
    except ConfigError:
        raise ValidationError({"entry": "Only a person's message on the active branch can be pinned."}) from None
    if pinned != was_pinned:
        journal.append(session, facts, None)


@contextmanager
def _as_conflict(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise Conflict(str(error)) from None


@dataclass(frozen=True)
class Gauge:
    tokens: int
    window: int | None

    @property
    def percent(self) -> int:
        return round(100 * self.tokens / self.window) if self.window else 0


def gauge(session: Session) -> Gauge:
    return Gauge(_tokens(session), session.agent.context_window)


def _tokens(session: Session) -> int:
    """As of the last reply or pass. It is read for every frame, so it looks only at the end of the branch."""
    tip = session.tip_id
    types: tuple[str, ...] = _COUNTS
    for _ in range(_LOOK_BACK):
        rows = branches.tail(tip, number=session.length, types=types).select_related("parent")
        if not tip or not (row := rows.defer("search", "parent__search").first()):
            break
        if row.type == "reply_ended" and row.parent and _is_helpers(row.parent):  # Its request is not the context.
            tip = next(filter(_is_helpers, transcript.rows_from(row.pk, row.number))).parent_id
            continue
        match fact := row.fact:
            case entries.Compacted() | entries.CompactionStarted():
                return fact.tokens
            case entries.ReplyEnded() if fact.usage.input_tokens:  # One from the cache has no count.
                return fact.usage.input_tokens + fact.usage.output_tokens
            case entries.CompactionFailed():  # The reply before it is the summariser's.
                types = ("compaction_started",)
        tip = row.parent_id
    return 0


def _is_helpers(row: Entry) -> bool:
    return row.type == "model_called" and transcript.HELPER in row.data
