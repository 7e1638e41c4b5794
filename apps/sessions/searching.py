from django.db.models import Exists, OuterRef, QuerySet

from apps.common.text import searchable
from apps.sessions.models import Entry, Run

_LOOKUPS = {
    "agent": "revision__agent",
    "task": "tasks",
    "created_after": "created_at__gte",
    "created_before": "created_at__lt",
    "ended_after": "ended_at__gte",
    "ended_before": "ended_at__lt",
}


def runs(among: QuerySet[Run], *, q: str = "", **filters: object) -> QuerySet[Run]:
    """Those that pass each filter, and have every word of `q` in one of their own messages."""
    for word in searchable(q).split()[:10]:
        among = among.filter(Exists(Entry.objects.filter(run=OuterRef("pk"), search__contains=word)))
    return among.filter(**{_LOOKUPS.get(name, name): value for name, value in filters.items()})
