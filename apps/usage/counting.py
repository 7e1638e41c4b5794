"""Adds a model call to its day's tally."""

from contextlib import suppress

from django.db.models import F

from apps.agents.extensions import Caller
from apps.common.text import printable
from apps.usage.models import Tally, today
from playhead import Generation, Usage
from playhead.errors import ModelError
from playhead.generation import Attempt
from playhead.models.adapters import ADAPTERS
from playhead.models.failures import Failures


def spent(generation: Generation) -> Usage:
    """A generation's own usage is that of its reply. Attempts that failed or were cut short may have cost too."""
    is_whole = generation.status == "completed"
    broken = generation.attempts[:-1] if is_whole else generation.attempts
    return sum((_reported(generation, attempt) for attempt in broken), generation.usage if is_whole else Usage())


def _reported(generation: Generation, attempt: Attempt) -> Usage:
    adapter = ADAPTERS[generation.provider]
    reader = adapter.reader(Failures(adapter.api, "", generation.model), max_event_bytes=len(attempt.body) + 1)
    with suppress(ModelError):  # The one that ended the attempt. What came before it has been read.
        for start in range(0, len(attempt.body), 2**16):  # Whole, its lines would take five times its size.
            list(reader.feed(attempt.body[start : start + 2**16]))
    return reader.usage()


def add(caller: Caller, model: str, usage: Usage, calls: int) -> None:
    """The database does the adding, so calls that end at once, in any processes, all count."""
    agent = caller.agent
    key = {"person": caller.user, "day": today(), "agent": agent.pk, "model": printable(model)[:200]}
    names = {"agent_name": agent.name, "agent_owner": agent.owner_id}
    counts = {
        "calls": calls,
        "input_tokens": usage.input_tokens,
        "cached_tokens": min(usage.cached_tokens, usage.input_tokens),  # So that a sum costs what its calls did.
        "output_tokens": usage.output_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
    }
    more = {name: F(name) + count for name, count in counts.items()}
    while not Tally.objects.filter(**key).update(**names, **more):
        Tally.objects.get_or_create(**key, defaults=names)
