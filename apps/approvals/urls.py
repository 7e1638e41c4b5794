from django.urls import path
from rest_framework.routers import SimpleRouter

from apps.approvals import views
from apps.approvals.api import ApprovalViewSet

app_name = "approvals"
urlpatterns = [
    path("inbox", views.inbox, name="inbox"),
    path("inbox/count", views.count, name="count"),
    path("approvals/<uuid:pk>/decision", views.decide, name="decide"),
]

_router = SimpleRouter(trailing_slash=False)
_router.register("approvals", ApprovalViewSet, "approval")
api = _router.urls
