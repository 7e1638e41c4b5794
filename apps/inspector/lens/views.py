from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from apps.inspector import captures
from apps.inspector.lens.reading import Reading
from apps.inspector.subjects import Subject
from apps.sessions.models import Session

_SHOWN_ENTRIES = 150
_SHOWN_CALLS = 60


def tab(session: Session, subject: Subject, chosen: dict[str, Any]) -> dict[str, Any]:
    reading = Reading(subject, session.tip_id)
    lens = reading.lens
    marks = {(change.part.kind, change.part.ref): change.change for change in lens.changes}
    history = [share for share in lens.shares if share.part.kind == "entry"]
    hidden = set() if chosen.get("all") else {share.part.ref for share in history[:-_SHOWN_ENTRIES]}
    here = next(step.number for step in reading.growth if step.call == subject.row.pk)
    end = max(here + _SHOWN_CALLS // 2, _SHOWN_CALLS)
    growth = reading.growth[:end][-_SHOWN_CALLS:]
    return {
        "reading": reading,
        "lens": lens,
        "agent": subject.agent,
        "owns_agent": subject.owns_agent,
        "scale": max(reading.window or 0, lens.tokens, 1),
        "parts": [
            (share, marks.get((share.part.kind, share.part.ref), ""), reading.blocks.get(share.part.ref))
            for share in lens.shares
            if share.part.ref not in hidden
        ],
        "hidden": len(hidden),
        "added": [change for change in lens.changes if change.change == "added"],
        "altered": [change for change in lens.changes if change.change != "added"],
        "growth": growth,
        "tallest": max(1, *(step.input_tokens for step in growth)),
    }


@require_GET
def curl(request: HttpRequest, pk: UUID) -> HttpResponse:
    return captures.curl(Subject.read(request, pk).shown)
