"""Reads paths through the tree of entries."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import QuerySet

from apps.common.sql import ancestry
from apps.sessions.models import Entry, Session
from playhead import entries
from playhead.state import RunState


def rows_to(tip: UUID | str | None) -> QuerySet[Entry]:
    """The whole branch that ends at `tip`, oldest first."""
    return Entry.objects.filter(pk__in=ancestry(Entry, "parent_id", tip)).order_by("number")


def tail(tip: UUID | str | None, *, number: int, types: Collection[str]) -> QuerySet[Entry]:
    """The end of a branch, from its last entry of one of these types that is numbered `number` or lower."""
    until = f"here.number <= %s AND here.type IN ({', '.join(['%s'] * len(types))})"
    walk = ancestry(Entry, "parent_id", tip, until=until, params=(number, *types))
    return Entry.objects.filter(pk__in=walk).order_by("number")


def entries_to(tip: UUID | str | None) -> list[entries.Entry]:
    return _facts(rows_to(tip))


def active(session: UUID) -> list[entries.Entry]:
    return entries_to(Session.objects.filter(pk=session).values_list("tip", flat=True).first())


def state(session: Session) -> RunState:
    """Where the latest run on the session's active branch stands."""
    return RunState.of(_facts(tail(session.tip_id, number=session.length, types=["run_started"])))


def find(session: Session, entry: UUID) -> Entry | None:
    """An entry of any of the session's branches."""
    return session.entries.filter(pk=entry).first() or rows_to(session.tip_id).filter(pk=entry).first()


def _facts(rows: QuerySet[Entry]) -> list[entries.Entry]:
    return [entries.load_entry(data) for data in rows.values_list("data", flat=True)]
