from typing import Any
from uuid import UUID

from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import signed_in
from apps.accounts.owned_api import ReadViewSet
from apps.common.rest.parsing import validated
from apps.inspector import captures, parts
from apps.sessions import generations
from apps.sessions.models import Generation, GenerationStatus, Run
from apps.sessions.serializers import FailureSerializer, UsageSerializer


class AttemptSerializer(serializers.Serializer[Any]):
    """Durations are seconds from `started_at`, which is seconds since the epoch."""

    started_at = serializers.FloatField()
    status = serializers.IntegerField(allow_null=True)
    headers = serializers.DictField(child=serializers.CharField())
    first_byte = serializers.FloatField(allow_null=True)
    first_token = serializers.FloatField(allow_null=True)
    duration = serializers.FloatField(allow_null=True)
    error = FailureSerializer(allow_null=True)


class GenerationSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="row.pk")
    session = serializers.UUIDField(source="row.entry.session_id")
    run = serializers.UUIDField(source="row.entry.run_id", allow_null=True)
    tip = serializers.UUIDField(
        source="row.entry.parent_id", help_text="The last entry that the request was built from."
    )
    status = serializers.ChoiceField(GenerationStatus.choices, source="row.status")
    model = serializers.CharField(source="record.model")
    url = serializers.CharField(source="record.request.url")
    headers = serializers.DictField(source="record.request.headers", child=serializers.CharField())
    output = serializers.ListField(source="record.output", child=serializers.JSONField())
    cut_off = serializers.CharField(source="record.cut_off", allow_null=True)
    error = FailureSerializer(source="record.error", allow_null=True)
    usage = UsageSerializer(source="record.usage")
    duration = serializers.FloatField(source="record.duration", allow_null=True)
    attempts = AttemptSerializer(source="record.attempts", many=True)
    created_at = serializers.DateTimeField(source="row.created_at")

    def to_representation(self, instance: Generation) -> dict[str, Any]:
        return super().to_representation({"row": instance, "record": generations.summary(instance)})


class PartSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(help_text="Its origin: instructions, tool, entry or settings.")
    ref = serializers.CharField(help_text="Which one: the instruction's source, the tool's name or the entry's id.")
    role = serializers.CharField()
    text = serializers.CharField()
    size = serializers.IntegerField(help_text="In bytes, as sent.")


class RepairSerializer(serializers.Serializer[Any]):
    action = serializers.CharField()
    entry = serializers.CharField()
    reason = serializers.CharField()


class ContextSerializer(serializers.Serializer[Any]):
    parts = PartSerializer(many=True)
    repairs = RepairSerializer(many=True)


class AttemptChoice(serializers.Serializer[Any]):
    attempt = serializers.IntegerField(required=False, min_value=1, help_text="The last one by default.")


class GenerationViewSet(ReadViewSet[Generation]):
    """The records of model calls."""

    queryset = Generation.objects.select_related("entry")
    serializer_class = GenerationSerializer
    lookup_url_kwarg = "id"

    @extend_schema(responses={(200, "application/json"): OpenApiTypes.OBJECT})
    @action(detail=True, url_path="request", url_name="request")
    def request_body(self, request: Request, id: str) -> HttpResponse:
        """The exact bytes that were sent."""
        return captures.request_bytes(self.get_object())

    @extend_schema(parameters=[AttemptChoice], responses={(200, "text/plain"): OpenApiTypes.STR})
    @action(detail=True, url_path="response", url_name="response")
    def response_body(self, request: Request, id: str) -> HttpResponse:
        """The exact bytes that came back."""
        row = self.get_object()
        return captures.response_bytes(row, validated(AttemptChoice, request.query_params, request).get("attempt"))

    @extend_schema(responses=ContextSerializer)
    @action(detail=True)
    def context(self, request: Request, id: str) -> Response:
        """The request's parts with their origins, and what the adapter had to repair."""
        sent = generations.load(self.get_object()).request
        return Response(ContextSerializer({"parts": parts.read(sent), "repairs": sent.repairs}).data)


class RunGenerations(generics.ListAPIView[Generation]):
    """A run's model calls, oldest first."""

    queryset = Generation.objects.select_related("entry")
    serializer_class = GenerationSerializer

    def filter_queryset(self, queryset: Any) -> Any:
        pk: UUID = self.kwargs["id"]
        run = get_object_or_404(Run.objects.visible_to(signed_in(self.request)), pk=pk)
        return queryset.filter(entry__run=run).annotate(number=F("entry__number")).order_by("number")
