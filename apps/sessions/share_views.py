from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from apps.accounts.models import signed_in
from apps.sessions import sharing
from apps.sessions.views import done, find_session


@require_http_methods(["GET", "POST"])
def share(request: HttpRequest, pk: UUID) -> HttpResponse:
    session = find_session(request, pk)
    if request.method == "POST":
        sharing.share(
            session, team="team" in request.POST, people=request.POST.getlist("people"), by=signed_in(request)
        )
        return done()
    context = {
        "session": session,
        "readers": sharing.readers_of(session),
        "teammates": sharing.teammates(session),
        "from_above": sharing.is_shared_from_above(session),
    }
    return render(request, "sessions/_share_form.html", context)
