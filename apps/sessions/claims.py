"""The runtime's side of a run: taking it, writing to it under a claim, and giving it up."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import F

import playhead
from apps.agents.models import Revision
from apps.sessions import branches, generations, inbox, journal, waits
from apps.sessions.models import OPEN, WORKING, InboxItem, Run, Session, Status
from playhead import entries, transitions
from playhead.errors import SessionConflict, StoreError
from playhead.sessions.packing import Packer
from playhead.sessions.store import left_in
from playhead.state import RunState

T = TypeVar("T")
MAX_CRASHES = 3
_CRASHED = entries.Failure(
    code="crashed",
    message=f"The server died {MAX_CRASHES} times at the same point of this run, which may be the cause.",
)


@dataclass(frozen=True)
class Work(Generic[T]):
    claimed: list[T]
    to_stop: set[UUID]
    """Claims whose runs were asked to stop, and claims that no longer hold."""


def survey(held: Set[UUID]) -> Work[Run]:
    """Claim every run that nobody is working on, and report on the claims that the caller holds.

    One server has the data folder, so a running row under any other claim was left by a process that died.
    """
    waits.expire_overdue()
    rows = (
        Run.objects.filter(status__in=WORKING, parent=None).order_by("created_at").values_list("pk", "claim", "crashes")
    )
    working = {pk: claim for pk, claim, _ in rows}
    stopped = set(InboxItem.objects.filter(kind=InboxItem.Kind.STOP).values_list("run", flat=True)) if held else ()
    return Work(
        claimed=[run for pk in _claimable(list(rows), held) if (run := _claim(pk, working[pk]))],
        to_stop=set(held) - {claim for pk, claim in working.items() if pk not in stopped},
    )


def _claimable(rows: list[tuple[UUID, UUID | None, int]], held: Set[UUID]) -> list[UUID]:
    """Runs on their last try go one at a time, so that the one which crashes the process takes no other with it."""
    last = MAX_CRASHES - 1
    free = [(pk, crashes + (claim is not None)) for pk, claim, crashes in rows if claim not in held]
    on_trial = any(claim in held and crashes == last for _, claim, crashes in rows)
    suspects = [] if on_trial else [pk for pk, crashes in free if crashes == last][:1]
    return [pk for pk, crashes in free if crashes != last or pk in suspects]


def release(held: Run) -> None:
    """For a clean shutdown, which the next start must not take for a crash."""
    Run.objects.filter(pk=held.pk, claim=held.claim).update(status=Status.QUEUED, claim=None)


@transaction.atomic
def _claim(pk: UUID, old: UUID | None) -> Run | None:
    unclaimed, crashes = Run.objects.filter(pk=pk, status__in=WORKING, claim=old), F("crashes") + int(old is not None)
    if not unclaimed.update(status=Status.RUNNING, claim=uuid4(), crashes=crashes):
        return None
    run = Run.objects.get(pk=pk)
    if _stop_if_asked(session := journal.locked(run.session_id), run):
        return None
    if run.crashes >= MAX_CRASHES:
        _end(session, run, lambda state: transitions.fail(state, _CRASHED))
        return None
    return run


@transaction.atomic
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
    session, run = _under_claim(held)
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
        session, run = _under_claim(held)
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


def _under_claim(held: Run) -> tuple[Session, Run]:
    try:
        return journal.locked(held.session_id), Run.objects.get(pk=held.pk, claim=held.claim)
    except (Session.DoesNotExist, Run.DoesNotExist):
        raise SessionConflict("This run is no longer claimed by this worker.") from None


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
