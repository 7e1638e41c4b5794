from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRedirect

from apps.accounts.models import signed_in
from apps.agents import services
from apps.inspector.revisions import comparing
from apps.sessions.views import sidebar

_LISTED = 30


@require_GET
def page(request: HttpRequest, pk: UUID) -> HttpResponse:
    """`to` names the revision to show, the latest by default, and `from` the one to compare it with."""
    agent = comparing.find_agent(signed_in(request), pk)
    revisions = comparing.revisions_of(agent)
    after = get_object_or_404(revisions, number=_number(request, "to") or agent.revision)
    against = _number(request, "from") or after.number - 1
    before = get_object_or_404(revisions, number=against) if against else None
    # The list is paged from the latest, and opens at the page that has the chosen one.
    top = agent.revision - (agent.revision - after.number) // _LISTED * _LISTED
    listed = list(revisions.filter(number__lte=top)[:_LISTED])
    changed = comparing.since_previous(agent, listed)
    context = {
        "agent": agent,
        "before": before,
        "after": after,
        "changes": comparing.changes(before, after),
        "in_full": comparing.in_full(after),
        "can_restore": after.configuration() != agent.configuration(),
        "numbers": range(agent.revision, 0, -1),
        "listed": [(each, comparing.summary(changed[each.number])) for each in listed],
        "newer": top + 1 if top < agent.revision else None,
        "older": max(top - _LISTED, 0),
    }
    return render(request, "inspector/revisions/page.html", context | sidebar(request))


@require_POST
def restore(request: HttpRequest, pk: UUID, number: int) -> HttpResponse:
    user = signed_in(request)
    services.restore(get_object_or_404(comparing.find_agent(user, pk).revisions, number=number), by=user)
    return HttpResponseClientRedirect(reverse("inspector:revisions", args=[pk]))


def _number(request: HttpRequest, name: str) -> int | None:
    number: int | None = forms.IntegerField(required=False, min_value=1).clean(request.GET.get(name))
    return number
