from typing import Any, TypeVar

from django.contrib import admin
from django.db import connection
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse

from apps.accounts.models import Owned, signed_in
from apps.common.sql import hold

M = TypeVar("M", bound=Owned)


class OwnedAdmin(admin.ModelAdmin[M]):
    """Everyone may manage what is their own, and nobody finds anything else."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        objects: Any = super().get_queryset(request)
        return objects.visible_to(signed_in(request))  # type: ignore[no-any-return]

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> M | None:
        found = super().get_object(request, object_id, from_field)
        if found and request.method == "POST" and connection.in_atomic_block:
            hold(found)  # The form saves every field, and would undo a change that came in between.
            return super().get_object(request, object_id, from_field)
        return found

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return True

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return True

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return True

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> None:
        for obj in queryset:  # One at a time, so that each goes through its service.
            self.delete_model(request, obj)

    def _get_obj_does_not_exist_redirect(self, request: HttpRequest, opts: Any, object_id: str) -> HttpResponse:
        raise Http404
