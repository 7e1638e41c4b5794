from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from apps.accounts import services


@login_not_required
@require_GET
@never_cache
def sign_in_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := services.use_sign_in_link(secret):
        auth.login(request, user)
    elif not request.user.is_authenticated:
        services.record_refusal()
        messages.error(request, "That link was used already, or is more than a day old.")
        return redirect("account_login")
    return redirect("home")
