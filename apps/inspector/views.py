"""The Inspector's panel, and the tabs that show a call's bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import Case, Value, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import urlencode
from django.views.decorators.http import require_GET
from django_htmx.http import replace_url

from apps.accounts.models import signed_in
from apps.agents.prices import PriceList
from apps.inspector import captures, guide, tabs
from apps.inspector.blames import views as blames
from apps.inspector.cases import views as cases
from apps.inspector.lens import views as lens
from apps.inspector.replays import views as replays
from apps.inspector.subjects import Subject
from apps.inspector.trace import tab as trace
from apps.sessions import branches, generations, transcript
from apps.sessions.models import Generation, Session
from apps.sessions.views import read_session
from playhead import Generation as Call
from playhead.debug.parts import read_item
from playhead.request import Part

_TABS = {
    "context": "inspector/lens/_tab.html",
    "request": "inspector/_request.html",
    "response": "inspector/_response.html",
    "trace": "inspector/trace/_tab.html",
    "tasks": "inspector/_tasks.html",
    "replay": "inspector/replays/_tab.html",
    "blame": "inspector/blames/_tab.html",
    "case": "inspector/cases/_tab.html",
}
_WORKED_ON = ("replay", "blame", "case")
"""These hold a form, which must not be replaced under the typist when the session goes on."""
_SHOWN_BYTES = 256 * 1024


class Selection(forms.Form):
    """What the Inspector shows. It is the query of the session's URL, so every view can be linked to."""

    call = forms.UUIDField(required=False)
    tab = forms.ChoiceField(required=False, choices=lambda: [(tab, tab) for tab in (*_TABS, *tabs.added)])
    raw = forms.BooleanField(required=False)
    attempt = forms.IntegerField(required=False, min_value=1)
    all = forms.BooleanField(required=False)
    job = forms.UUIDField(required=False)
    sample = forms.UUIDField(required=False)
    edit = forms.BooleanField(required=False)
    item = forms.UUIDField(required=False)

    def chosen(self) -> dict[str, Any]:
        """What is not understood is left out, so that a mangled link still opens the session."""
        self.is_valid()
        return {name: value for name, value in self.cleaned_data.items() if value}


@dataclass
class _Outline:
    """What the panel must know of the whole branch. It takes one query."""

    calls: list[UUID] = field(default_factory=list)
    helpers: set[UUID] = field(default_factory=set)
    latest: int = 0
    """Among the calls. A helper's is followed only until its run has a turn, since a turn is what people debug."""
    tabs: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, session: Session) -> "_Outline":
        kinds = Case(
            When(type="run_started", then=Value("run")),
            When(type="model_called", data__contains=transcript.HELPER, then=Value("helper")),
            When(type="model_called", then=Value("turn")),
            *(When(tab.decisions, then=Value(name)) for name, tab in tabs.added.items()),
            default=Value(""),
        )
        rows = branches.rows_to(session.tip_id).filter(type__in=("run_started", "model_called", "decided"))
        outline, has_turn = cls(), False
        for pk, kind in rows.annotate(kind=kinds).values_list("pk", "kind"):
            if kind in ("turn", "helper"):
                if kind == "turn" or not has_turn:
                    outline.latest = len(outline.calls)
                outline.calls.append(pk)
            if kind == "helper":
                outline.helpers.add(pk)
            elif kind in tabs.added:
                outline.tabs.add(kind)
            has_turn = kind == "turn" or (has_turn and kind != "run")
        return outline


@require_GET
def panel(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Shows the chosen model call. With none chosen it follows the latest."""
    session, chosen = read_session(request, pk), Selection(request.GET).chosen()
    outline = _Outline.of(session)
    calls, tab = outline.calls, chosen.get("tab", "context")
    if chosen.get("call") not in calls:
        chosen.pop("call", None)
    if calls and tab in _WORKED_ON:
        chosen.setdefault("call", calls[outline.latest])
    context: dict[str, Any] = {"session": session, "chosen": chosen, "tab": tab}
    context["is_owner"] = is_owner = session.owner_id == request.user.pk
    if calls:
        position = calls.index(chosen["call"]) if "call" in chosen else outline.latest
        row = Generation.objects.select_related("entry__run__revision__agent").get(pk=calls[position])
        generation, subject = generations.summary(row), Subject(row, signed_in(request))
        offered = [name for name in _TABS if name != "case" or subject.is_own]
        offered[4:4] = sorted(outline.tabs)
        if tab not in offered:
            del chosen["tab"]
            tab = "context"
        is_live = tab == "trace" or tab in tabs.added
        is_gone = row.removed_at is not None and not is_live and tab != "tasks"
        template = tabs.added[tab].template if tab in tabs.added else _TABS[tab]
        context |= {
            "tab": tab,
            "tabs": offered,
            "helped": row.entry.fact if row.pk in outline.helpers else None,
            "generation": generation,
            "last_attempt": generation.attempts[-1] if generation.attempts else None,
            "cost": PriceList().cost(generation.model, generation.usage),
            "position": position + 1,
            "count": len(calls),
            "previous": calls[position - 1] if position else None,
            "next": calls[position + 1] if position + 1 < len(calls) else None,
            "template": "inspector/_removed.html" if is_gone else template,
            "removed_at": row.removed_at,
            "is_settled": tab in _WORKED_ON or ("call" in chosen and row.status != "running" and not is_live),
            **({} if is_gone else _tab(request, session, subject, generation, chosen)),
            # After the tab: once that shows a job as ended it is not fetched again, so the guide must not be older.
            "guide": guide.next_step(session, chosen) if is_owner and subject.is_own else None,
        }
    query = f"?{urlencode(chosen)}" if chosen else ""
    return replace_url(render(request, "inspector/_panel.html", context), session.get_absolute_url() + query)


def _tab(
    request: HttpRequest, session: Session, subject: Subject, call: Call, chosen: dict[str, Any]
) -> dict[str, Any]:
    match chosen.get("tab"):
        case "request":
            return _request(subject.shown.request.parts, call.request.headers)
        case "response":
            return _response(call, chosen)
        case "trace":
            return trace.context(request, session, subject.row)
        case "tasks":
            return {"is_settled": True}  # Its list follows the tasks by itself.
        case "replay":
            return replays.tab(request, subject, chosen)
        case "blame":
            return blames.tab(request, subject, chosen)
        case "case":
            return cases.tab(request, subject, chosen)
        case str(name) if name in tabs.added:
            return tabs.added[name].context(session, chosen)
    return lens.tab(session, subject, chosen)


def _request(parts: Sequence[Part], headers: dict[str, str]) -> dict[str, Any]:
    """One image's base64 would fill the excerpt, so a file's place is only marked."""
    marked = []
    for part in parts:
        data = part.data
        for file in part.files:
            data = data.replace(Part.placeholder(file).encode(), f"… {file.size:,} bytes, in base64 …".encode())
        marked.append(data)
    whole = {"size": sum(part.size for part in parts), "has_files": any(part.files for part in parts)}
    return _excerpt(b"".join(marked), headers) | whole


def _response(call: Call, chosen: dict[str, Any]) -> dict[str, Any]:
    if not call.attempts:
        return {}
    number = min(chosen.get("attempt", len(call.attempts)), len(call.attempts))
    attempt = call.attempts[number - 1]
    output = [read_item(item) for item in call.output]
    return {"attempt": attempt, "number": number, "output": output} | _excerpt(attempt.body, attempt.headers)


def _excerpt(data: bytes, headers: dict[str, str]) -> dict[str, Any]:
    return {
        "body": data[:_SHOWN_BYTES].decode(errors="replace"),
        "headers": list(headers.items()),
        "size": len(data),
        "shortened": len(data) > _SHOWN_BYTES,
    }


@require_GET
def request_body(request: HttpRequest, pk: UUID) -> HttpResponse:
    return captures.request_bytes(Subject.read(request, pk).shown)


@require_GET
def response_body(request: HttpRequest, pk: UUID) -> HttpResponse:
    call = generations.summary(generations.whole(Subject.read(request, pk).row))
    return captures.response_bytes(call, Selection(request.GET).chosen().get("attempt"))
