"""What the runtime does for a job, once the rows that it needs have been read."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from apps.agents.building import build_model
from apps.agents.models import Provider
from apps.inspector.jobs.sampling import Sampler
from playhead.errors import ConfigError
from playhead.models import Model

Plan: TypeAlias = Callable[[Sampler], Awaitable[dict[str, Any]]]
"""Makes the job's calls without touching the database, and returns the last changes to the job's fields."""


def model_of(provider: Provider | None, name: str) -> Model:
    if provider is None:
        raise ConfigError("The provider has been deleted.")
    return build_model(provider, name)
