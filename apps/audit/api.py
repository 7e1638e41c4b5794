from rest_framework import mixins, serializers, viewsets
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.audit.models import Event


class CanReadAudit(IsAuthenticated):
    message = "Only admins can read the audit record."

    def has_permission(self, request: Request, view: APIView) -> bool:
        return request.user.has_perm("audit.view_event")


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = ["id", "at", "action", "actor", "actor_id", "target_type", "target_id", "details"]


class EventViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Event]):
    """The audit record, newest first. For admins."""

    queryset = Event.objects.all()
    serializer_class = EventSerializer
    permission_classes = [CanReadAudit]
