"""What differs between two revisions of an agent."""

import json
from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from apps.accounts.models import User
from apps.agents import extensions
from apps.agents.models import Agent, FallbackSpec, Provider, Revision
from playhead.debug import diff_lines
from playhead.debug.diffs import Stretch


@dataclass(frozen=True)
class Change:
    field: str
    lines: list[Stretch]

    @property
    def label(self) -> str:
        return _label(self.field)


def find_agent(user: User, pk: UUID) -> Agent:
    return get_object_or_404(Agent.objects.visible_to(user), pk=pk)


def revisions_of(agent: Agent) -> QuerySet[Revision]:
    return agent.revisions.select_related("author", "provider")


def changed_fields(before: Revision | None, after: Revision) -> list[str]:
    """With nothing before, every field that has a value."""
    old, new = before.configuration() if before else {}, after.configuration()
    return [name.removesuffix("_id") for name in new if (new[name] != old[name] if old else new[name])]


def changes(before: Revision | None, after: Revision) -> list[Change]:
    return [
        Change(field, diff_lines(_as_text(before, field) if before else "", _as_text(after, field)))
        for field in changed_fields(before, after)
    ]


def since_previous(agent: Agent, revisions: list[Revision]) -> dict[int, list[str]]:
    """The fields that each of these changed, by its number. The first changed none."""
    known = {revision.number: revision for revision in revisions}
    known |= {each.number: each for each in agent.revisions.filter(number__in={n - 1 for n in known} - known.keys())}
    return {
        each.number: changed_fields(known[each.number - 1], each) if each.number - 1 in known else []
        for each in revisions
    }


def in_full(revision: Revision) -> dict[str, str]:
    return {_label(field): _as_text(revision, field) for field in changed_fields(None, revision)}


def summary(fields: list[str]) -> str:
    return ", ".join(map(_label, fields)).capitalize()


def _label(field: str) -> str:
    return field.replace("_", " ").capitalize()


def _as_text(revision: Revision, field: str) -> str:
    """One line for each thing that can change by itself."""
    value = getattr(revision, field)
    match field:
        case "provider":
            return f"{value.name} ({value.base_url or value.kind})" if value else "(deleted)"
        case "fallbacks":
            return "\n".join(_fallback_as_text(fallback, revision.agent.owner) for fallback in value)
        case "workspace" | "mcp_servers" | "skills" | "guardrails" | "handoffs" | "agent_tools" | "task_agents":
            names = extensions.choices(field, revision.agent.owner)
            return "\n".join(names.get(pk, "(deleted)") for pk in extensions.attached(revision, field))
        case _ if isinstance(value, bool):
            return "On" if value else "Off"
        case "tools":
            return "\n".join(value)
        case "settings":
            return "\n".join(f"{name}: {json.dumps(value[name], ensure_ascii=False)}" for name in sorted(value))
    return "" if value is None else str(value)


def _fallback_as_text(fallback: FallbackSpec, owner: User) -> str:
    provider = Provider.objects.visible_to(owner).filter(pk=fallback["provider"]).first()
    text = f"{fallback['model']} on {provider or '(deleted)'}"
    if fallback["settings"] is not None:
        text += f", with {json.dumps(fallback['settings'], ensure_ascii=False, sort_keys=True)}"
    return f"{text}, tool calls in text" if fallback["text_tools"] else text
