"""How large a request's body may be. Most routes share one limit, and those that take files have their own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest
from django.urls import Resolver404, resolve

View = TypeVar("View", bound=Callable[..., Any])


@dataclass(frozen=True)
class Upload:
    """Marks a view, or the POST method of a view set, that takes large bodies. It checks each file's size itself."""

    limit: Callable[[], int]
    excess: Callable[[], str]
    any_type: bool = False
    """Otherwise only a multipart form may be large, since all else is parsed in memory."""

    def __call__(self, view: View) -> View:
        vars(view)["upload"] = self
        return view


def too_large(request: HttpRequest) -> str | None:
    """Why the body is refused, if it is."""
    upload, length = _upload_of(request), str(request.META.get("CONTENT_LENGTH"))
    if upload and length.isdecimal():
        # It is not read here, where nobody has signed in yet. The second term is room for the rest of a form.
        return None if int(length) <= upload.limit() + settings.MAX_BODY_BYTES else upload.excess()
    if upload and upload.any_type:
        return None
    try:
        # A body sent in chunks declares no length, and DRF would take it for an empty one.
        request.META["CONTENT_LENGTH"] = str(len(request.body))
    except RequestDataTooBig:
        return text_too_large() + (" Larger uploads need a Content-Length header." if upload else "")
    return None


def text_too_large() -> str:
    return f"The request is larger than the limit of {settings.MAX_BODY_BYTES:,} bytes."


def _upload_of(request: HttpRequest) -> Upload | None:
    if request.method != "POST":
        return None
    try:
        view: Any = resolve(request.path_info).func
    except Resolver404:
        return None
    if method := getattr(view, "actions", {}).get("post"):
        view = getattr(view.cls, method)
    upload: Upload | None = getattr(view, "upload", None)
    return upload if upload and (upload.any_type or request.content_type == "multipart/form-data") else None
