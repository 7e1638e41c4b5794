"""The filters that the admin, the API and the exports share."""

from typing import Any

from django.db.models import Q, QuerySet
from rest_framework import serializers

from apps.audit.models import Event
from apps.audit.origins import Channel
from apps.common.rest.parsing import Moment


class EventFilter(serializers.Serializer[Any]):
    since = Moment(required=False)
    until = Moment(required=False, help_text="Not included.")
    actor = serializers.CharField(required=False, help_text="An email address or an id.")
    action = serializers.CharField(required=False, help_text="Such as `agent.changed`, or `agent` for all of a kind.")
    target_type = serializers.CharField(required=False)
    target_id = serializers.CharField(required=False)
    channel = serializers.ChoiceField(Channel.choices, required=False)
    token_id = serializers.CharField(required=False)


def matching(wanted: dict[str, Any]) -> QuerySet[Event]:
    return Event.objects.filter(*(_condition(name, value) for name, value in wanted.items()))


def _condition(name: str, value: Any) -> Q:
    match name:
        case "since":
            return Q(at__gte=value)
        case "until":
            return Q(at__lt=value)
        case "actor":
            return Q(actor=value.lower()) if "@" in value else Q(actor_id=value.lower())
        case "action" if "." not in value:
            return Q(action__startswith=f"{value}.")
    return Q(**{name: value})
