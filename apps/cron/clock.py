"""Fires what is due. A slot's line of history, its task and the step to the next slot are one transaction."""

import logging
from datetime import datetime
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.audit import origins
from apps.audit import services as audit
from apps.common.prepared import prepared
from apps.common.text import printable
from apps.cron import firing
from apps.cron.models import Outcome, Schedule

logger = logging.getLogger(__name__)
_LATE = "Playhead was not running at that time. This one task stands for all the times that were missed."


@origins.through(origins.Channel.TRIGGER)
def tick(now: datetime | None = None) -> None:
    now = now or timezone.now()
    for pk in _due(now):
        _take_slot(pk, now)


@prepared
def _due(now: datetime) -> QuerySet[Schedule, UUID]:
    return Schedule.objects.filter(next_run_at__lte=now).order_by("next_run_at").values_list("pk", flat=True)


@transaction.atomic
def _take_slot(pk: UUID, now: datetime) -> None:
    schedule = firing.locked(pk)
    if schedule is None or (slot := schedule.next_run_at) is None or slot > now:
        return
    try:
        with transaction.atomic():
            # Count from now, not from the missed slot: a weekend offline should cost one run, not fifty.
            schedule.next_run_at = schedule.timetable.next_after(now)
            schedule.save(update_fields=["next_run_at"])
            _fire(schedule, slot, now)
    except (OperationalError, InterfaceError):
        raise  # The database is at fault, not the schedule. The slot is still due at the next tick.
    except ValidationError as error:
        _disable(schedule, slot, " ".join(error.messages))
    except Exception as error:
        logger.exception("Schedule %s failed unexpectedly", pk)
        _disable(schedule, slot, f"Something went wrong ({type(error).__name__}). The server's log has the details.")


def _fire(schedule: Schedule, slot: datetime, now: datetime) -> None:
    if schedule.firings.filter(slot=slot).exists():  # The machine's clock was set back.
        return
    if not schedule.owner.is_active:
        raise ValidationError("The schedule's owner was disabled when it fell due.")
    if reason := firing.reason_to_skip(schedule):
        firing.record(schedule, slot, Outcome.SKIPPED, note=reason)
    else:
        note = _LATE if schedule.timetable.next_after(slot) <= now else ""
        firing.record(schedule, slot, Outcome.FIRED, note=note, task=firing.start_task(schedule))


def _disable(schedule: Schedule, slot: datetime, problem: str) -> None:
    """Every later slot would fail in the same way, until a person has seen to it."""
    schedule.enabled, schedule.next_run_at, schedule.problem = False, None, printable(problem)
    schedule.save(update_fields=["enabled", "next_run_at", "problem"])
    taken = schedule.firings.filter(slot=slot).exists()
    firing.record(schedule, None if taken else slot, Outcome.FAILED, note=schedule.problem)
    audit.record("schedule.failed", actor=None, target=schedule)
