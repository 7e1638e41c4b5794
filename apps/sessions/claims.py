"""The runtime's side of a run: taking it, writing to it under a claim, and giving it up."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import UUID, uuid4

from django.db import transaction

import playhead
from apps.agents.models import Revision
from apps.common.sql import hold
from apps.sessions import branches, generations, inbox, journal, live, waits
from apps.sessions.models import OPEN, WORKING, Entry, InboxItem, Run, Session, Status
from playhead import entries, transitions
from playhead.errors import SessionConflict, StoreError
from playhead.sessions.packing import Packer
from playhead.sessions.store import left_in
from playhead.state import RunState

T = TypeVar("T")
MAX_CRASHES = 3
_CRASHED = entries.Failure(
    code="crashed",
    message=f"The process died {MAX_CRASHES} times at the same point of this run, which may be the cause.",
)


@dataclass(frozen=True)
class Work(Generic[T]):
    claimed: list[T]
    to_stop: set[UUID]
    """Claims whose runs were asked to stop, and claims that no longer hold."""


def survey(held: Set[UUID]) -> Work[Run]:
    """Begin every run that nobody is working on, and report on the claims that are held."""
    return _survey(held, transaction.atomic()(lambda row: (run := _reserve(row)) and begin(run.pk, run.claim)))


def reserve(held: Set[UUID]) -> Work[Run]:
    """As `survey`, for another process to `begin`. Until it does, each run stays queued under its claim."""
    return _survey(held, _reserve)


def _survey(held: Set[UUID], take: Callable[[Run], Run | None]) -> Work[Run]:
    """A database has one server, which knows every live claim. A run under any other has lost its process."""
    waits.expire_overdue()
    working = Run.objects.filter(status__in=WORKING, parent=None).order_by("created_at")
    rows = list(working.only("session", "status", "claim", "crashes"))
    return Work([run for row in _claimable(rows, held) if (run := take(row))], to_stop(held))


def to_stop(held: Set[UUID]) -> set[UUID]:
    if not held:
        return set()
    going_on = Run.objects.filter(status__in=WORKING, claim__in=held).exclude(inbox__kind=InboxItem.Kind.STOP)
    return set(held) - set(going_on.values_list("claim", flat=True))


def _claimable(rows: list[Run], held: Set[UUID]) -> list[Run]:
    """Runs on their last try go one at a time, so that the one which crashes the process takes no other with it."""
    last = MAX_CRASHES - 1
    free = [row for row in rows if row.claim not in held]
    on_trial = any(row.claim in held and row.crashes == last for row in rows)
    suspects = [] if on_trial else [row for row in free if _crashes(row) == last][:1]
    return [row for row in free if _crashes(row) != last or row in suspects]


def _crashes(unheld: Run) -> int:
    return unheld.crashes + (unheld.status == Status.RUNNING)


def _reserve(row: Run) -> Run | None:
    seen = Run.objects.filter(pk=row.pk, status=row.status, claim=row.claim)
    row.crashes, row.status, row.claim = _crashes(row), Status.QUEUED, uuid4()
    with transaction.atomic():
        hold(Session(pk=row.session_id))  # Or a writer that has checked the old claim could save it again.
        return row if seen.update(status=row.status, claim=row.claim, crashes=row.crashes) else None


@transaction.atomic
def begin(pk: UUID, claim: UUID | None) -> Run | None:
    """None if the claim has lapsed, or if the run ends instead."""
    try:
        session, run = _under_claim(Run.objects.only("session").get(pk=pk), claim)
    except (Run.DoesNotExist, SessionConflict):
        return None
    run.status = Status.RUNNING
    run.save(update_fields=["status"])
    if _stop_if_asked(session, run):
        return None
    if run.crashes >= MAX_CRASHES:
        _end(session, run, lambda state: transitions.fail(state, _CRASHED))
        return None
    return run


@transaction.atomic
def release(held: Run) -> None:
    """For a clean shutdown, which must not be taken for a crash."""
    hold(Session(pk=held.session_id))
    Run.objects.filter(pk=held.pk, claim=held.claim).update(status=Status.QUEUED, claim=None)
    live.changed(live.WORK)


def append(
    held: Run,
    to: UUID,
    facts: Sequence[entries.Entry],
    *,
    after: str | None,
    generation: playhead.Generation | None,
    packer: Packer,
) -> None:
    """To the run's own session, or to that of an agent that it has as a tool."""
    try:
        _append(held, to, facts, after=after, generation=generation, packer=packer)
    except SessionConflict:
        # A connection can drop between a commit and its answer, and the same entries then come again.
        if not Entry.objects.filter(pk=facts[-1].id).exists():
            raise


@transaction.atomic
def _append(
    held: Run,
    to: UUID,
    facts: Sequence[entries.Entry],
    *,
    after: str | None,
    generation: playhead.Generation | None,
    packer: Packer,
) -> None:
    session, run = _under_claim(held, held.claim)
    if run.crashes and any(isinstance(fact, entries.ReplyEnded | entries.CallAnswered) for fact in facts):
        run.crashes = 0
        run.save(update_fields=["crashes"])
    if to != session.pk:
        session, run = _nested(to, facts[0], session)
    if str(session.tip_id) != str(after):
        raise SessionConflict("The session has moved on since this run read it.")
    if any(isinstance(fact, entries.RunEnded) for fact in facts):
        left_in(inbox.of(session.pk), facts)
    journal.append(session, facts, run)
    if generation:
        generations.save(generation, owner=session.owner_id, packer=packer)
    if run.status == Status.PAUSED:
        _stop_if_asked(session, run)  # The stop came as the run was pausing, and nobody would read it now.


@transaction.atomic
def fail(held: Run, failure: entries.Failure) -> None:
    """End the run as failed, unless it has ended already."""
    try:
        session, run = _under_claim(held, held.claim)
    except SessionConflict:
        return
    _end(session, run, lambda state: transitions.fail(state, failure))


def _nested(pk: UUID, first: entries.Entry, outermost: Session) -> tuple[Session, Run]:
    if isinstance(first, entries.RunStarted) and not Session.objects.filter(pk=pk).exists():
        caller = Run.objects.get(entries=pk)  # A child session has the id of its call.
        revision = Revision.objects.get(pk=UUID(first.ref))
        session = Session.objects.create(
            id=pk, owner_id=outermost.owner_id, agent_id=revision.agent_id, parent_id=caller.session_id, background=True
        )
        run = Run.objects.create(
            id=UUID(first.id), session=session, revision=revision, parent=caller, status=Status.RUNNING
        )
        return session, run
    if not (found := Run.objects.filter(session=pk, parent__isnull=False, status__in=OPEN).first()):
        raise SessionConflict("The session of the agent that this run called has been changed or deleted.")
    session = journal.locked(pk)
    if found.status == Status.PAUSED:
        journal.set_status(session, found, Status.RUNNING)
    return session, found


def _under_claim(run: Run, claim: UUID | None) -> tuple[Session, Run]:
    try:
        return journal.locked(run.session_id), Run.objects.get(pk=run.pk, claim=claim)
    except (Session.DoesNotExist, Run.DoesNotExist):
        raise SessionConflict("This run is no longer claimed by this process.") from None


def _stop_if_asked(session: Session, run: Run) -> bool:
    if asked := run.inbox.filter(kind=InboxItem.Kind.STOP).exists():
        _end(session, run, transitions.stop)
    return asked


def _end(session: Session, run: Run, transition: Callable[[RunState], list[entries.Entry]]) -> None:
    try:
        facts = transition(branches.state(session))
    except StoreError as error:  # Its entries are damaged. Left open, it would be claimed again for ever.
        facts = [entries.RunEnded(status="failed", error=entries.Failure.of(error))]
    journal.append(session, facts, run)
