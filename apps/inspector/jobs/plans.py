"""What the runtime does for a job, once the rows that it needs have been read."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from apps.inspector.jobs.sampling import Sampler

Plan: TypeAlias = Callable[[Sampler], Awaitable[dict[str, Any]]]
"""Makes the job's calls without touching the database, and returns the last changes to the job's fields."""
