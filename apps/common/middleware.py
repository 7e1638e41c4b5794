from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, ValidationError
from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, resolve
from django.utils.deprecation import MiddlewareMixin

from apps.common.errors import Conflict
from apps.common.rest.errors import error_response
from apps.common.text import printable

View = TypeVar("View", bound=Callable[..., Any])
# Should model text ever get past the escaping, it could still run no script and call no other site.
_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def guard(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Refuses a foreign Host or an oversized body before anything parses it, and sets the content policy."""

    def middleware(request: HttpRequest) -> HttpResponse:
        try:
            request.get_host()
        except DisallowedHost:
            message = "This server does not answer to that host name. Add it to PLAYHEAD_ALLOWED_HOSTS."
            return error_response(request, 400, "bad_host", message)
        if excess := _too_large(request):
            return error_response(request, 413, "too_large", excess)
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response

    return middleware


def takes_import(view: View) -> View:
    """Marks a view whose body is an exported session, which has a limit of its own. The view checks the file's size."""
    vars(view)["takes_import"] = True
    return view


def import_too_large() -> str:
    return f"The file is larger than the limit of {settings.MAX_IMPORT_BYTES:,} bytes (PLAYHEAD_MAX_IMPORT_BYTES)."


def _too_large(request: HttpRequest) -> str | None:
    if request.method == "POST" and _is_import(request):
        # It is not read here, where nobody has signed in yet. The second term is room for the rest of a form.
        length = str(request.META.get("CONTENT_LENGTH"))
        fits = not length.isdecimal() or int(length) <= settings.MAX_IMPORT_BYTES + settings.MAX_BODY_BYTES
        return None if fits else import_too_large()
    try:
        # A body sent in chunks declares no length, and DRF would take it for an empty one.
        request.META["CONTENT_LENGTH"] = str(len(request.body))
    except RequestDataTooBig:
        return f"The request is larger than the limit of {settings.MAX_BODY_BYTES:,} bytes."
    return None


def _is_import(request: HttpRequest) -> bool:
    try:
        return hasattr(resolve(request.path_info).func, "takes_import")
    except Resolver404:
        return False


class ServiceErrors(MiddlewareMixin):
    """Answers a page's request with a service's refusal as plain text, which the page shows as a notice."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Conflict):
            return error_response(request, 409, "conflict", printable(str(error)))
        if isinstance(error, ValidationError):
            return error_response(request, 400, "invalid", printable(" ".join(error.messages)))
        return None
