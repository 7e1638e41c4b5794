from typing import Any

from rest_framework import serializers

from apps.inspector.replays.api import StretchSerializer
from apps.sessions.serializers import FileSerializer


class PartSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(
        source="part.kind", help_text="Its origin: model, instructions, tool, entry or settings."
    )
    ref = serializers.CharField(
        source="part.ref", help_text="The instruction's source, the tool's name or the entry's id."
    )
    role = serializers.CharField(source="part.role")


class ShareSerializer(PartSerializer):
    text = serializers.CharField(source="part.text")
    size = serializers.IntegerField(source="part.size", help_text="In bytes, as sent.")
    files = FileSerializer(source="part.files", many=True, help_text="Those that it carried as images or documents.")
    estimated_tokens = serializers.IntegerField(source="tokens")


class ChangeSerializer(PartSerializer):
    change = serializers.CharField(help_text="added, removed or changed")
    lines = StretchSerializer(many=True)


class CacheBreakSerializer(PartSerializer):
    change = serializers.CharField(help_text="added, removed, changed or moved")
    line = serializers.IntegerField(allow_null=True)
    before = serializers.CharField()
    after = serializers.CharField()


class RepairSerializer(serializers.Serializer[Any]):
    action = serializers.CharField()
    entry = serializers.CharField()
    reason = serializers.CharField()


class GrowthStepSerializer(serializers.Serializer[Any]):
    generation = serializers.UUIDField(source="call")
    input_tokens = serializers.IntegerField()
    cached_tokens = serializers.IntegerField()


class ContextSerializer(serializers.Serializer[Any]):
    parts = ShareSerializer(source="lens.shares", many=True)
    repairs = RepairSerializer(many=True)
    tokens = serializers.IntegerField(source="lens.tokens")
    exact = serializers.BooleanField(source="lens.exact", help_text="Whether `tokens` is the provider's own count.")
    cached_tokens = serializers.IntegerField(source="lens.cached_tokens")
    fresh_tokens = serializers.IntegerField(source="lens.fresh_tokens")
    context_window = serializers.IntegerField(source="window", allow_null=True)
    previous = serializers.UUIDField(allow_null=True, help_text="The generation that `changes` are counted from.")
    changes = ChangeSerializer(source="lens.changes", many=True)
    cache_break = CacheBreakSerializer(source="lens.cache_break", allow_null=True)
    growth = GrowthStepSerializer(many=True, help_text="Each call of the branch up to this one.")
