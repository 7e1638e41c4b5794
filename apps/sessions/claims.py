"""The runtime's side of a run: taking it, writing to it under a claim, and giving it up."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import UUID, uuid4

from django.db import transaction

import playhead
from apps.sessions import branches, generations, journal
from apps.sessions.models import WORKING, InboxItem, Run, Session, Status
from playhead import entries, transitions
from playhead.errors import SessionConflict, StoreError
from playhead.sessions.packing import Packer
from playhead.state import RunState

T = TypeVar("T")


@dataclass(frozen=True)
class Work(Generic[T]):
    claimed: list[T]
    to_stop: set[UUID]
    """Claims whose runs were asked to stop, and claims that no longer hold."""


def survey(held: Set[UUID]) -> Work[Run]:
    """Claim every run that nobody is working on, and report on the claims that the caller holds.

    One server has the data folder, so a running row under any other claim was left by a process that died.
    """
    working = dict(Run.objects.filter(status__in=WORKING).order_by("created_at").values_list("pk", "claim"))
    stopped = set(InboxItem.objects.filter(kind=InboxItem.Kind.STOP).values_list("run", flat=True)) if held else ()
    return Work(
        claimed=[run for pk, claim in working.items() if claim not in held and (run := _claim(pk, claim))],
        to_stop=set(held) - {claim for pk, claim in working.items() if pk not in stopped},
    )


@transaction.atomic
def _claim(pk: UUID, old: UUID | None) -> Run | None:
    if not Run.objects.filter(pk=pk, status__in=WORKING, claim=old).update(status=Status.RUNNING, claim=uuid4()):
        return None
    run = Run.objects.get(pk=pk)
    if _stop_if_asked(journal.locked(run.session_id), run):
        return None
    return run


@transaction.atomic
def append(
    held: Run,
    facts: Sequence[entries.Entry],
    *,
    after: str | None,
    generation: playhead.Generation | None,
    packer: Packer,
) -> None:
    session, run = _under_claim(held)
    if str(session.tip_id) != after:
        raise SessionConflict("The session has moved on since this run read it.")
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
