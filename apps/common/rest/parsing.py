import json
import math
from collections.abc import Iterable, Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework import exceptions, serializers
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request


class BoundedJSONParser(BaseParser):
    """The body's size has been checked by then. This bounds its depth."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        too_deep = exceptions.ParseError(f"The body is nested more than {settings.MAX_JSON_DEPTH} levels deep.")
        try:
            value = json.loads(stream.read(), parse_constant=_finite, parse_float=_finite)
        except RecursionError:
            raise too_deep from None
        except ValueError as error:
            raise exceptions.ParseError(f"The body is not valid JSON: {error}.") from None
        if not isinstance(value, dict):
            raise exceptions.ParseError("The body must be a JSON object.")
        level: list[Any] = [value]
        for _ in range(settings.MAX_JSON_DEPTH):
            members = (member for node in level for member in (node.values() if isinstance(node, dict) else node))
            if not (level := [member for member in members if isinstance(member, dict | list)]):
                return value
        raise too_deep


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


class AlwaysJSON(DefaultContentNegotiation):
    """There is one format, so no Accept header is a reason to refuse."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class Strict(serializers.Serializer[Any]):
    """Refuses a field that it does not know, where a typo would otherwise be dropped in silence."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := sorted(data.keys() - self.fields.keys())):
            known = ", ".join(name for name, field in self.fields.items() if not field.read_only)
            raise exceptions.ValidationError(
                {name: [f"No such field. The fields are: {known}."] for name in unknown[:5]}
            )
        return super().to_internal_value(data)


class AnyText(serializers.CharField):
    """A string exactly as it was sent, whatever characters it holds."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)
        self.validators = []

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return data


class Reference(serializers.PrimaryKeyRelatedField[Any]):
    """The id of an object that the caller can see. Anyone else's is answered like one that does not exist."""

    def __init__(self, **options: Any) -> None:
        super().__init__(pk_field=serializers.UUIDField(), **options)

    def get_queryset(self) -> Any:
        objects: Any = super().get_queryset()
        return objects.visible_to(self.context["request"].user)


def validated(kind: type[serializers.Serializer[Any]], data: Any, request: Request) -> dict[str, Any]:
    serializer = kind(data=data, context={"request": request})
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
