from django.urls import URLPattern, path
from rest_framework.routers import SimpleRouter

from apps.tasks.api import TaskGroups, TaskViewSet, WorkflowViewSet

app_name = "tasks"
urlpatterns: list[URLPattern] = []

_router = SimpleRouter(trailing_slash=False)
_router.register("tasks", TaskViewSet, "task")
_router.register("workflows", WorkflowViewSet, "workflow")
api = [*_router.urls, path("task-groups", TaskGroups.as_view(), name="task-groups")]
