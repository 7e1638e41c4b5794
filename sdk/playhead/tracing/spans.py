from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from playhead.entries import EntryId, Failure

SpanKind: TypeAlias = Literal[
    "run",
    "queued",
    "generation",
    "attempt",
    "retry_wait",
    "tool",
    "wait",
    "compaction",
    "guardrail",
    "handoff",
    "check",
    "decision",
]
SpanStatus: TypeAlias = Literal["running", "ok", "error", "interrupted", "suspended", "not_run"]
Attribute: TypeAlias = str | int | float | bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """A stretch of a run. Times are seconds since the epoch."""

    id: str
    """The id of the entry that opened it, with a suffix where one entry opens several."""
    parent: str | None
    run: EntryId
    session: str
    turn: int
    """How many model calls the run had begun when this started."""
    kind: SpanKind
    name: str
    started_at: float
    ended_at: float | None = None
    status: SpanStatus = "running"
    error: Failure | None = None
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    """Counts and names. Never what anyone said."""
    content: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What was said: messages, arguments and results."""

    @property
    def duration(self) -> float | None:
        return None if self.ended_at is None else self.ended_at - self.started_at


class SpanProcessor:
    """Hears an agent's spans. This base hears nothing, so override what you need.

    The methods are called on the run's event loop, and must not block. What they raise is logged.
    """

    def on_start(self, span: Span) -> None:
        """A span has begun."""

    def on_end(self, span: Span) -> None:
        """A span is over. After a pause or a crash, it may be another process that heard it start."""

    def on_pause(self, run: Span) -> None:
        """Work on this run has stopped short of its end: it waits for a person, or was abandoned."""

    def on_resume(self, run: Span) -> None:
        """Work has begun on a run that was left open."""
