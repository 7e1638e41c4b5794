from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from playhead import items
from playhead.entries import CallSuspended, EntryId, Failure, PauseReason
from playhead.state import OpenCall, RunState
from playhead.usage import Usage

if TYPE_CHECKING:
    from playhead.sessions.session import Session


@dataclass(frozen=True, slots=True)
class SuspendedCall:
    """A call that waits for `Session.answer`, `Session.fail` or `Session.retry`."""

    id: EntryId
    tool: str
    arguments: str
    reason: PauseReason
    prompt: str
    choices: tuple[str, ...] = ()
    link: str | None = None


@dataclass(frozen=True, slots=True)
class RunResult:
    id: EntryId
    status: Literal["completed", "paused", "cancelled", "failed"]
    output: str
    usage: Usage
    """Of the whole run, with the turns before any pause."""
    turns: int
    session: "Session" = field(repr=False)
    error: Failure | None = None
    pause_reason: PauseReason | None = None
    suspended: tuple[SuspendedCall, ...] = ()
    parsed: Any = None
    """For an agent with an `output` shape, the answer of a completed run as a value of it."""

    @classmethod
    def of(cls, state: RunState, session: "Session") -> "RunResult":
        """The result of a run that has ended or paused."""
        ending = state.ending
        return cls(
            id=state.id or "",
            status=ending.status if ending else "paused",
            output=ending.output if ending else "",
            usage=state.usage,
            turns=state.turns,
            session=session,
            error=ending.error if ending else None,
            pause_reason=state.pause.reason if state.pause else None,
            suspended=suspended_calls(state),
        )


def suspended_calls(state: RunState) -> tuple[SuspendedCall, ...]:
    return tuple(_waiting(call, call.suspended) for call in state.calls.values() if call.suspended)


def _waiting(call: OpenCall, wait: CallSuspended) -> SuspendedCall:
    arguments = items.arguments_of(call.item)
    return SuspendedCall(call.id, call.name, arguments, wait.reason, wait.prompt, tuple(wait.choices or ()), wait.link)
