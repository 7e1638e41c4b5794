from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect

from apps.accounts.models import signed_in
from apps.agents.models import Agent
from apps.common.rest.parsing import from_form
from apps.inspector.cases import form, matrix, services
from apps.inspector.cases.api import CaseSerializer, CheckInput
from apps.inspector.jobs.views import jobs_of
from apps.inspector.models import Case, JobKind
from apps.inspector.replays.results import Results
from apps.inspector.subjects import Subject
from apps.sessions.views import sidebar
from playhead.debug.diffs import calls_in
from playhead.debug.parts import read_item


def tab(request: HttpRequest, subject: Subject, chosen: dict[str, Any]) -> dict[str, Any]:
    """The form starts from the call's own reply, or from how a replay differed from it."""
    _, replay = jobs_of(request, subject, JobKind.REPLAY, chosen)
    samples = Results(replay).samples if replay else []
    if sample := next((each for each in samples if chosen.get("sample") in (each.id, None)), None):
        called = {name for name, _ in calls_in(sample.call.output)}
        tools = {change.tool: "calls" if change.tool in called else "does_not_call" for change in sample.calls}
    else:
        tools = {name: "calls" for name, _ in calls_in(subject.generation.output)}
    return {
        "name": services.suggested_name(subject),
        "rows": form.rows([{"kind": kind, "tool": name} for name, kind in tools.items()]),
        "kinds": form.KINDS.items(),
        "agent": subject.agent,
    }


@require_POST
def create(request: HttpRequest, pk: UUID) -> HttpResponse:
    subject = Subject.find(request, pk)
    values = from_form(CaseSerializer, {**form.body(request.POST), "generation": str(pk)}, request)
    del values["generation"]
    return _to_cases(services.create(subject, by=signed_in(request), **values).agent)


@require_GET
def of_agent(request: HttpRequest, pk: UUID) -> HttpResponse:
    agent = _find_agent(request, pk)
    found = matrix.of(agent)
    context = {"agent": agent, "matrix": found, "working": [check for check in found.checks if check.is_working]}
    if getattr(request, "htmx", False):
        return render(request, "inspector/cases/_matrix.html", context)
    context |= {"revisions": range(agent.revision, 0, -1), "samples": services.DEFAULT_SAMPLES}
    return render(request, "inspector/cases/matrix.html", context | sidebar(request))


@require_POST
def check(request: HttpRequest, pk: UUID) -> HttpResponse:
    body = {
        "agent": str(_find_agent(request, pk).pk),
        **{name: request.POST.get(name) for name in ("revision", "samples")},
    }
    services.start_check(**from_form(CheckInput, body, request), by=signed_in(request))
    return HttpResponse(status=204)


@require_http_methods(["GET", "POST"])
def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    case = _find_case(request, pk)
    if request.method == "POST":
        values = from_form(CaseSerializer, form.body(request.POST), request, partial=True)
        return _to_cases(services.change(case, by=signed_in(request), **values).agent)
    cells = next(cells for each, cells in matrix.of(case.agent).rows if each == case)
    results = []
    for cell in reversed(cells):
        samples = case.samples.filter(job=cell.check) if cell.check else []
        results += [(cell, [(each, list(map(read_item, each.call.output))) for each in samples])] if samples else []
    context = {
        "agent": case.agent,
        "case": case,
        "history": [read_item(source["item"]) for source in case.history],
        "results": results,
        "name": case.name,
        "rows": form.rows(case.expectations),
        "kinds": form.KINDS.items(),
    }
    return render(request, "inspector/cases/case.html", context | sidebar(request))


@require_POST
def delete(request: HttpRequest, pk: UUID) -> HttpResponse:
    case = _find_case(request, pk)
    services.delete(case, by=signed_in(request))
    return _to_cases(case.agent)


def _find_agent(request: HttpRequest, pk: UUID) -> Agent:
    return get_object_or_404(Agent.objects.visible_to(signed_in(request)), pk=pk)


def _find_case(request: HttpRequest, pk: UUID) -> Case:
    return get_object_or_404(Case.objects.visible_to(signed_in(request)), pk=pk)


def _to_cases(agent: Agent) -> HttpResponse:
    return HttpResponseClientRedirect(reverse("inspector:cases", args=[agent.pk]))
