"""An agent's strategies in the admin: for each, a switch and the fields that its `Options` describe."""

from collections.abc import Container, Iterator
from typing import Any, Literal, get_args, get_origin

from django import forms
from pydantic.fields import FieldInfo

from apps.accounts.models import User
from apps.agents import switches
from apps.agents.models import Agent
from apps.agents.switches import Fields, Kind

_SPARE = 2
"""Empty groups that are offered after those in use."""


def fields(agent: Agent | None, user: User) -> dict[str, dict[str, forms.Field]]:
    """By strategy and name, with what the agent has as their initial values."""
    found = {}
    for key, options in switches.registered.items():
        stored = agent.strategies.get(key) if agent else None
        on = forms.BooleanField(label="On", required=False, initial=stored is not None)
        found[key] = {f"{key}_on": on, **dict(_fields(options, key, "", stored or {}, user))}
    return found


def fieldsets(agent: Agent | None, user: User, posted: Container[str]) -> list[Any]:
    """One that has just been ticked stays open too, since an error may be about it."""
    found = []
    for key, own in fields(agent, user).items():
        options, is_on = switches.registered[key], own[f"{key}_on"].initial or f"{key}_on" in posted
        found.append(
            (options.title, {"description": options.about, "classes": ["collapse"] * (not is_on), "fields": [*own]})
        )
    return found


def read(data: dict[str, Any]) -> dict[str, Any]:
    return {key: _read(options, key, data) for key, options in switches.registered.items() if data.get(f"{key}_on")}


def _fields(
    group: type[Fields], prefix: str, heading: str, stored: dict[str, Any], user: User
) -> Iterator[tuple[str, forms.Field]]:
    for name, info in group.model_fields.items():
        kind, label = Kind.of(info), info.title or name.replace("_", " ").capitalize()
        if kind.is_group:
            used = stored.get(name, [])
            for number, each in enumerate([*used, *[dict[str, Any]()] * _SPARE][: _limit(info)], 1):
                yield from _fields(kind.type, f"{prefix}_{name}_{number}", f"{label} {number}: ", each, user)
        else:
            default = None if info.is_required() or heading else info.get_default(call_default_factory=True)
            common = {"label": heading + label, "help_text": info.description or "", "required": False}
            yield f"{prefix}_{name}", _field(kind, info, user, initial=stored.get(name, default), **common)


def _field(kind: Kind, info: FieldInfo, user: User, **common: Any) -> forms.Field:
    if kind.ref and kind.many:
        choices = list(kind.ref.choices(user).items())
        return forms.MultipleChoiceField(choices=choices, widget=forms.CheckboxSelectMultiple, **common)
    if kind.ref:
        return forms.ChoiceField(choices=[("", "None"), *kind.ref.choices(user).items()], **common)
    if get_origin(kind.type) is Literal:
        blank = [] if common["initial"] else [("", "")]
        names = [(each, each.replace("_", " ").capitalize()) for each in get_args(kind.type)]
        return forms.ChoiceField(choices=[*blank, *names], **common)
    if kind.type is str:
        large = forms.Textarea(attrs={"rows": 3, "class": "vLargeTextField"})
        return forms.CharField(
            widget=forms.TextInput(attrs={"class": "vTextField"}) if _limit(info) else large, **common
        )
    return {bool: forms.BooleanField, int: forms.IntegerField, float: forms.FloatField}[kind.type](**common)  # type: ignore[no-any-return]


def _read(group: type[Fields], prefix: str, data: dict[str, Any]) -> dict[str, Any]:
    """An empty field has its default, and a group that is all empty is left out."""
    found: dict[str, Any] = {}
    for name, info in group.model_fields.items():
        if (kind := Kind.of(info)).is_group:
            groups = (_read(kind.type, f"{prefix}_{name}_{n}", data) for n in range(1, (_limit(info) or 0) + 1))
            found[name] = [each for each in groups if any(each.values())]
        elif (value := data.get(f"{prefix}_{name}")) not in (None, ""):
            found[name] = value.replace("\r\n", "\n") if isinstance(value, str) else value
    return found


def _limit(info: FieldInfo) -> int | None:
    return next((mark.max_length for mark in info.metadata if hasattr(mark, "max_length")), None)
