"""Decides, before any call of a reply runs, which of them must wait for a person."""

import asyncio
from typing import Any

from playhead import guarding
from playhead.entries import CallSuspended, Entry
from playhead.errors import ToolError
from playhead.policy import fingerprint, is_trusted
from playhead.run import Run
from playhead.state import PLAN_TOOL, OpenCall
from playhead.tools import plan
from playhead.tools.base import Risk, Tool
from playhead.tools.output import MAX_SHOWN_BYTES, result_entry, shorten

_PREVIEW_SECONDS = 30


async def hold(run: Run) -> bool:
    """Whether it wrote anything. If so, the loop looks again before a call runs."""
    policy = run.agent.policy
    calls = [call for call in run.journal.state.calls.values() if not call.started]
    if not (policy.modes or policy.plan_first or policy.guardrails or any(_is_special(run, call) for call in calls)):
        return False
    if policy.guardrails_first:
        for call in calls:
            if _is_valid(run, call) and await guarding.check_arguments(run, call):
                return True
    passing = await policy.passing()
    entries = [entry for call in calls if (entry := await _judge(run, call, passing))]
    if entries:
        await run.journal.append(*entries)
    return bool(entries)


def _is_special(run: Run, call: OpenCall) -> bool:
    return call.approved is not None or bool((tool := run.tool(call.name)) and tool.always_asks)


def _is_valid(run: Run, call: OpenCall) -> bool:
    try:
        run.prepare(call)
    except ToolError:
        return False
    return True


async def _judge(run: Run, call: OpenCall, passing: set[Risk]) -> Entry | None:
    try:
        tool, arguments = run.prepare(call)
    except ToolError as error:
        # The model is told of its own mistakes when the call's turn comes. A person's goes back to the person.
        if call.changed and call.changed[0] == "A person" and (known := run.tool(call.name)):
            return run.expiring(_request(call, known, f"The edited call cannot run: {error}"))
        return None
    risk = tool.risk_of(arguments)
    if run.agent.policy.plan_first and risk != "read" and not run.journal.state.plan_approved:
        return result_entry(call.id, plan.REFUSAL, outcome="not_run")
    if call.approved == fingerprint(tool):
        return None
    if call.approved:
        return await _ask(run, call, tool, arguments, "The tool has changed since this call was approved.")
    if tool.always_asks:
        why = "The agent asks to go ahead with this plan." if tool.name == PLAN_TOOL else "This tool always asks first."
        return await _ask(run, call, tool, arguments, why)
    if risk in passing or is_trusted(await run.trusts(), tool.name, fingerprint(tool), call.arguments):
        return None
    return await _ask(run, call, tool, arguments, f"This call {_RISKS[risk]}.")


_RISKS: dict[Risk, str] = {
    "read": "only reads",
    "routine": "makes a routine change",
    "sensitive": "is sensitive",
    "destructive": "may destroy something",
}


async def _ask(run: Run, call: OpenCall, tool: Tool, arguments: dict[str, Any], why: str) -> Entry:
    preview = await run.unless_stopped(_preview(run, call, tool, arguments))
    if isinstance(preview, ToolError) and not _follows_a_write(run, call):
        return result_entry(call.id, f"Error: {preview}", outcome="error")
    shown = shorten(preview, MAX_SHOWN_BYTES) if isinstance(preview, str) else None
    return run.expiring(_request(call, tool, why, shown))


async def _preview(run: Run, call: OpenCall, tool: Tool, arguments: dict[str, Any]) -> str | Exception | None:
    try:
        return await asyncio.wait_for(tool.preview(arguments, run.tool_context(call)), _PREVIEW_SECONDS)
    except Exception as error:  # The person still has the arguments to go by.
        return error


def _follows_a_write(run: Run, call: OpenCall) -> bool:
    """What fails now may then work when its turn comes."""
    calls = list(run.journal.state.calls.values())
    return not all(run.only_reads(earlier) for earlier in calls[: calls.index(call)])


def _request(call: OpenCall, tool: Tool, why: str, shown: str | None = None) -> CallSuspended:
    return CallSuspended(
        call=call.id,
        reason="approval",
        prompt=why,
        shown=shown,
        display=tool.display,
        fingerprint=fingerprint(tool),
        trustable=not tool.always_asks,
    )
