from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts.models import signed_in
from apps.approvals.models import Approval, ApprovalStatus
from apps.sessions.models import Run, Status
from apps.sessions.views import sidebar

_WAITING, _DECIDED = 50, 20


@require_GET
def inbox(request: HttpRequest) -> HttpResponse:
    """Oldest first, so that nothing moves under the pointer as more arrives."""
    rows = Approval.objects.visible_to(signed_in(request)).select_related("run__session__agent")
    count = rows.pending().count()
    context = {
        "waiting": rows.pending().select_related("entry").order_by("created_at")[:_WAITING],
        "paused": _paused(request).select_related("session__agent").order_by("created_at")[:_WAITING],
        "more_waiting": max(count - _WAITING, 0),
        "decided": rows.exclude(status=ApprovalStatus.PENDING).order_by("-decided_at")[:_DECIDED],
    }
    if request.headers.get("HX-Target") == "inbox":
        return render(request, "approvals/_list.html", context)
    return render(request, "approvals/inbox.html", context | sidebar(request))


@require_GET
def count(request: HttpRequest) -> HttpResponse:
    waiting = Approval.objects.visible_to(signed_in(request)).pending().count() + _paused(request).count()
    return HttpResponse(str(waiting or ""))


def _paused(request: HttpRequest) -> QuerySet[Run]:
    """By hand, or before a task's step."""
    return Run.objects.visible_to(signed_in(request)).filter(status=Status.PAUSED, pause_reason="manual")
