"""The one loop. It reads the branch and does what is lacking, so starting, resuming and recovering are the same."""

from dataclasses import dataclass
from typing import TypeAlias, assert_never

from playhead import items, transitions
from playhead.calling import answer_calls
from playhead.entries import Entry, RepeatNoticed, ReplyInterrupted, RunEnded, RunPaused
from playhead.errors import IncompleteReplyError, PlayheadError, RepeatedCallsError, TurnLimitError
from playhead.generating import call_model
from playhead.run import Run
from playhead.state import RunState

_REPEATS_TO_WARN = 3
_WARNING = (
    "[Notice from the runtime] You have made the same call three times running and got the same result each time. "
    "Do something different, or answer with what you have."
)
_CLOSING = (
    "[Notice from the runtime] You repeated the call again, so tools are now off. "
    "Give your final answer: say what you found and what you could not do."
)


@dataclass(frozen=True)
class CallModel:
    pass


@dataclass(frozen=True)
class RunTools:
    pass


@dataclass(frozen=True)
class Note:
    entry: Entry


@dataclass(frozen=True)
class Fail:
    error: PlayheadError


@dataclass(frozen=True)
class Halt:
    entries: list[Entry]


Step: TypeAlias = CallModel | RunTools | Note | Fail | Halt


async def advance(run: Run) -> None:
    """Go on until the run ends or pauses. A failure is raised, for the caller to record."""
    while True:
        match step := next_step(run.journal.state, max_turns=run.agent.max_turns, stopping=run.stopping):
            case CallModel():
                await call_model(run)
            case RunTools():
                await answer_calls(run)
            case Note(entry):
                await run.journal.append(entry)
            case Fail(error):
                raise error
            case Halt(entries):
                if entries:
                    await run.journal.append(*entries)
                return
            case _:
                assert_never(step)


def next_step(state: RunState, *, max_turns: int, stopping: bool) -> Step:
    if stopping:
        return Halt(transitions.stop(state))
    if state.generating:
        return Note(ReplyInterrupted(cause="abandoned"))
    if state.reply and state.reply.cut_off:
        return Fail(_cut_off(state.reply.cut_off))
    if waiting := state.suspended:
        return Halt([] if state.pause else [RunPaused(reason=waiting[0].reason)])
    if state.calls and state.closing:
        return Fail(RepeatedCallsError("The model kept repeating a tool call, even when told to give its answer."))
    if state.calls:
        return RunTools()
    if state.reply:
        return Halt([RunEnded(status="completed", output=items.answer_of(state.output))])
    if state.turns >= max_turns:
        return Fail(TurnLimitError(f"The run used all of its {max_turns} turns without an answer. Raise max_turns."))
    if state.repeats >= _REPEATS_TO_WARN and state.repeats > state.noticed:
        closing = state.noticed > 0
        return Note(RepeatNoticed(item=items.user_message(_CLOSING if closing else _WARNING), closing=closing))
    return CallModel()


def _cut_off(reason: str) -> IncompleteReplyError:
    if reason == "max_output_tokens":
        return IncompleteReplyError(
            "The reply was cut off at the token limit. Raise max_output_tokens, or ask the model to go on."
        )
    return IncompleteReplyError(f"The provider cut the reply short, and gave the reason {reason!r}.")
