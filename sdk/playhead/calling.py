"""The loop's tool calls: which run together, and how every way of ending becomes one result."""

import asyncio
import traceback
from itertools import takewhile
from typing import Any

from playhead import items
from playhead.entries import CallAnswered, CallStarted, CallSuspended, Entry
from playhead.errors import FatalToolError, StoreError, Suspend, ToolError
from playhead.run import Run
from playhead.state import OpenCall
from playhead.tools.base import Tool, ToolContext
from playhead.tools.output import result_entry, returned
from playhead.tools.progress import Progress
from playhead.tools.threads import StillRunning

_GRACE = 0.4
"""Seconds that a tool gets to wind up after a stop or a timeout."""
_QUOTED_ARGUMENTS = 500


async def answer_calls(run: Run) -> None:
    """Answer the next group of open calls: the reads at the front side by side, or else one write."""
    calls = list(run.journal.state.calls.values())
    # A live loop answers all that it starts, so these were started by a process that died.
    if unknown := [call for call in calls if call.started and not call.started.repeatable]:
        await run.journal.append(*map(_unknown_outcome, unknown))
        return
    group = list(takewhile(lambda call: _only_reads(run, call), calls)) or calls[:1]
    if len(group) == 1:
        await _answer(run, group[0])
        return
    for error in await asyncio.gather(*(_answer(run, call) for call in group), return_exceptions=True):
        if error is not None:
            raise error


def _only_reads(run: Run, call: OpenCall) -> bool:
    try:
        tool, arguments = _prepare(run, call)
    except ToolError:
        return True
    return tool.risk_of(arguments) == "read"


def _unknown_outcome(call: OpenCall) -> CallSuspended:
    prompt = f"{call.name} had started when the process ended, so it may or may not have taken effect."
    return CallSuspended(call=call.id, reason="unknown_outcome", prompt=prompt)


async def _answer(run: Run, call: OpenCall) -> None:
    try:
        tool, arguments = _prepare(run, call)
    except ToolError as error:
        await run.journal.append(result_entry(call.id, f"Error: {error}", outcome="error"))
        return
    reads = tool.risk_of(arguments) == "read"
    await run.journal.append(CallStarted(call=call.id, repeatable=tool.repeatable or reads, display=tool.display))
    if run.stopping:
        await run.journal.append(result_entry(call.id, "Not run: the run was stopped.", outcome="not_run"))
        return
    try:
        entry = await _execute(run, call, tool, arguments)
    except (FatalToolError, StoreError) as error:
        await run.journal.append(result_entry(call.id, f"Error: {error}", outcome="error"))
        raise
    await run.journal.append(*([] if reads else await run.saved_states()), entry)


def _prepare(run: Run, call: OpenCall) -> tuple[Tool, dict[str, Any]]:
    tool = run.tool(call.name)
    if tool is None:
        names = ", ".join(tool.name for tool in run.agent.tools)
        advice = f"Call one of these instead: {names}." if names else "You have no tools, so answer without them."
        raise ToolError(f"there is no tool called {call.name!r}. {advice}")
    try:
        arguments = items.parse_arguments(call.item)
    except ValueError as error:
        sent = items.arguments_of(call.item)[:_QUOTED_ARGUMENTS]
        raise ToolError(
            f"the arguments are not a JSON object ({error}). You sent: {sent}\n"
            f"Call {tool.name} again with one complete JSON object."
        ) from None
    return tool, tool.validate(arguments)


async def _execute(run: Run, call: OpenCall, tool: Tool, arguments: dict[str, Any]) -> Entry:
    progress = Progress(call.id, run.emit)
    context = ToolContext(data=run.context, session=run.journal.session, call=call.id, progress=progress)
    # A task of its own, so that a tool which ignores cancellation cannot hold the loop.
    task = asyncio.create_task(_invoke(call, tool, arguments, context))
    try:
        await run.wait(task, timeout=tool.timeout)
        if task.cancelled():  # By the tool's own code, or by a library that it uses.
            return _cut_short(call, f"Error: {tool.name} did not finish", ended=True)
        if task.done():
            return task.result() or _cut_short(call, "The call was cancelled", ended=False)
        why = "The run was stopped" if run.stopping else f"Error: {tool.name} timed out after {tool.timeout} s"
        context.stopped.set()
        task.cancel()
        await asyncio.wait([task], timeout=_GRACE)
        if task.cancelled():
            return _cut_short(call, why, ended=True)
        return (task.done() and task.result()) or _cut_short(call, why, ended=False)
    finally:
        progress.close()
        if not task.done():
            context.stopped.set()
            task.cancel()


async def _invoke(call: OpenCall, tool: Tool, arguments: dict[str, Any], context: ToolContext[Any]) -> Entry | None:
    """The entry for what the tool did, or None if it was told to stop and is still at work."""
    try:
        return returned(call.id, await tool.call(arguments, context))
    except Suspend as signal:
        choices = signal.choices or None
        return CallSuspended(
            call=call.id, reason=signal.reason, prompt=signal.prompt, choices=choices, link=signal.link
        )
    except ToolError as error:
        return result_entry(call.id, f"Error: {error}", outcome="error")
    except StillRunning:
        return None
    except (FatalToolError, StoreError):
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        text = (
            f"Error: {tool.name} raised {''.join(traceback.format_exception_only(error)).strip()}\n"
            "Try other arguments or another way, or tell the user what went wrong."
        )
        return result_entry(call.id, text, outcome="error", traceback=traceback.format_exc())


def _cut_short(call: OpenCall, why: str, *, ended: bool) -> CallAnswered:
    fate = "It was cancelled, and may have done part of its work" if ended else "It may still complete"
    return result_entry(call.id, f"{why}. {fate}. Check its effects before you call it again.", outcome="interrupted")
