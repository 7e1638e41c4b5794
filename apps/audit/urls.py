from django.urls import URLPattern
from rest_framework.routers import SimpleRouter

from apps.audit.api import EventViewSet

app_name = "audit"
urlpatterns: list[URLPattern] = []

_router = SimpleRouter(trailing_slash=False)
_router.register("audit", EventViewSet, "audit")
api = _router.urls
