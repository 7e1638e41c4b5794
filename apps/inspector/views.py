from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.http import urlencode
from django.views.decorators.http import require_GET
from django_htmx.http import replace_url

from apps.accounts.models import signed_in
from apps.inspector import captures, parts
from apps.sessions import branches, generations
from apps.sessions.models import Generation
from apps.sessions.views import find_session

_TABS = ("context", "request", "response")
_SHOWN_BYTES = 256 * 1024
_SHOWN_PARTS = 200


class Selection(forms.Form):
    """What the Inspector shows. It is the query of the session's URL, so every view can be linked to."""

    call = forms.UUIDField(required=False)
    tab = forms.ChoiceField(required=False, choices=[(tab, tab) for tab in _TABS])
    raw = forms.BooleanField(required=False)
    attempt = forms.IntegerField(required=False, min_value=1)
    all = forms.BooleanField(required=False)

    def chosen(self) -> dict[str, Any]:
        """What is not understood is left out, so that a mangled link still opens the session."""
        self.is_valid()
        return {name: value for name, value in self.cleaned_data.items() if value}


@require_GET
def panel(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Shows the chosen model call. With none chosen it follows the latest."""
    session, chosen = find_session(request, pk), Selection(request.GET).chosen()
    calls = list(branches.rows_to(session.tip_id).filter(type="model_called").values_list("pk", flat=True))
    if chosen.get("call") not in calls:
        chosen.pop("call", None)
    context: dict[str, Any] = {"session": session, "chosen": chosen, "tab": chosen.get("tab", _TABS[0]), "tabs": _TABS}
    if calls:
        position = calls.index(chosen["call"]) if "call" in chosen else len(calls) - 1
        row = Generation.objects.get(pk=calls[position])
        context |= {
            "position": position + 1,
            "count": len(calls),
            "previous": calls[position - 1] if position else None,
            "next": calls[position + 1] if position + 1 < len(calls) else None,
            **_tab(row, context["tab"], chosen),
        }
    query = f"?{urlencode(chosen)}" if chosen else ""
    return replace_url(render(request, "inspector/_panel.html", context), session.get_absolute_url() + query)


def _tab(row: Generation, tab: str, chosen: dict[str, Any]) -> dict[str, Any]:
    generation = generations.summary(row) if tab == "response" else generations.load(row)
    attempts = generation.attempts
    context: dict[str, Any] = {"generation": generation, "last_attempt": attempts[-1] if attempts else None}
    if tab == "context":
        read = parts.read(generation.request)
        hidden = 0 if chosen.get("all") else max(len(read) - _SHOWN_PARTS, 0)
        return context | {"parts": read[hidden:], "hidden": hidden}
    if tab == "request":
        return context | _excerpt(generation.request.body, generation.request.headers)
    number = min(chosen.get("attempt", len(attempts)), len(attempts))
    attempt = attempts[number - 1] if attempts else None
    context |= {"attempt": attempt, "number": number, "output": parts.read_output(generation.output)}
    return context | _excerpt(attempt.body, attempt.headers) if attempt else context


def _excerpt(data: bytes, headers: dict[str, str]) -> dict[str, Any]:
    return {
        "body": data[:_SHOWN_BYTES].decode(errors="replace"),
        "headers": list(headers.items()),
        "size": len(data),
        "shortened": len(data) > _SHOWN_BYTES,
    }


@require_GET
def request_body(request: HttpRequest, pk: UUID) -> HttpResponse:
    return captures.request_bytes(_find(request, pk))


@require_GET
def response_body(request: HttpRequest, pk: UUID) -> HttpResponse:
    return captures.response_bytes(_find(request, pk), Selection(request.GET).chosen().get("attempt"))


def _find(request: HttpRequest, pk: UUID) -> Generation:
    return get_object_or_404(Generation.objects.visible_to(signed_in(request)), pk=pk)
