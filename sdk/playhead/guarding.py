"""Puts text before an agent's guardrails, and turns their verdicts into entries. A broken one lets nothing by."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from playhead import _json, items
from playhead.entries import CallAnswered, Entry, EntryId, GuardrailChecked, OutputAdded, Stage
from playhead.errors import BrokenGuardrailError, GuardrailError, PlayheadError
from playhead.guardrails.base import Allow, Checked, Guardrail, Refuse, Replace, Stop
from playhead.run import Run
from playhead.state import FINISH_TOOL, OpenCall
from playhead.tools.output import result_entry

SUBJECTS: dict[Stage, str] = {
    "input": "the message",
    "output": "the reply",
    "tool_input": "a tool call",
    "tool_output": "a tool's result",
}


@dataclass(frozen=True)
class Findings:
    entries: list[GuardrailChecked]
    text: str

    @property
    def objection(self) -> GuardrailChecked | None:
        return next((entry for entry in self.entries if entry.verdict not in ("allow", "replace")), None)

    @property
    def replaced(self) -> bool:
        return any(entry.verdict == "replace" for entry in self.entries)


def error_of(entry: GuardrailChecked) -> GuardrailError:
    if entry.verdict == "error":
        return BrokenGuardrailError(
            f"The guardrail {entry.guardrail!r} could not check {SUBJECTS[entry.stage]}. {entry.reason}"
        )
    return GuardrailError(f"The guardrail {entry.guardrail!r} stopped {SUBJECTS[entry.stage]}. {entry.reason}".strip())


async def check_message(run: Run, message: EntryId) -> None:
    """It is stored already. What the verdict changes is what the model is shown."""
    source = next(source for source in run.journal.context.items if source.entry == message)
    found = await _check(
        run, "input", message, items.text_of(source.item), seen_by=run.journal.standing.seen_by[message]
    )
    await run.journal.append(*found.entries)


async def checked_reply(run: Run, generation: EntryId, reply: Sequence[Entry]) -> list[Entry]:
    """The entries of a reply as they may be stored. If one text is stopped, none of its items is."""
    verdicts: list[Entry] = []
    kept: list[Entry] = []
    for entry in reply:
        if isinstance(entry, OutputAdded) and (text := _for_people(run, entry.item)) is not None:
            found = await _check(run, "output", generation, text)
            verdicts += found.entries
            if found.objection:
                return [*verdicts, *(other for other in reply if not isinstance(other, OutputAdded))]
            if found.replaced:
                entry = entry.model_copy(update={"item": _saying(entry.item, found.text)})
        kept.append(entry)
    return [*verdicts, *kept]


def _for_people(run: Run, item: items.Item) -> str | None:
    """A message's text, or the answer in a call of the finish tool."""
    if items.kind_of(item) == "message":
        return items.text_of(item)
    if run.agent.policy.finishes and items.name_of(item) == FINISH_TOOL:
        with suppress(ValueError):
            return answer if isinstance(answer := items.parse_arguments(item).get("answer"), str) else None
    return None


def _saying(item: items.Item, text: str) -> items.Item:
    if items.kind_of(item) == "message":
        return item | items.assistant_message(text)
    return item | {"arguments": _json.to_text(items.parse_arguments(item) | {"answer": text})}


async def check_arguments(run: Run, call: OpenCall) -> bool:
    """Whether there was anything to check."""
    if not run.agent.policy.guarding("tool_input", call.name, call.checked):
        return False
    found = await _check(run, "tool_input", call.id, call.arguments, call.name, call.checked)
    refusal: list[Entry] = []
    if objection := found.objection:
        refusal = [result_entry(call.id, f"Not run. {_told(objection)}", outcome="not_run")]
    await run.journal.append(*found.entries, *refusal)
    return True


async def checked_result(run: Run, call: OpenCall, result: CallAnswered) -> list[Entry]:
    """What is replaced or withheld is never stored, in any form."""
    found = await _check(run, "tool_output", call.id, result.full_output or result.output, call.name)
    if objection := found.objection:
        return [*found.entries, withheld(result, _told(objection))]
    if found.replaced:
        mended = result_entry(call.id, found.text, outcome=result.outcome)
        result = mended.model_copy(update={"files": result.files, "usage": result.usage})
    return [*found.entries, result]


def withheld(result: CallAnswered, why: str) -> CallAnswered:
    entry = result_entry(result.call, f"The call ran, but its result is withheld. {why}", outcome="error")
    return entry.model_copy(update={"usage": result.usage})


def _told(objection: GuardrailChecked) -> str:
    what = "could not check it" if objection.verdict == "error" else f"refused it: {objection.reason}"
    return f"The guardrail {objection.guardrail!r} {what}"


async def _check(
    run: Run, stage: Stage, about: EntryId, text: str, tool: str | None = None, seen_by: Sequence[str] = ()
) -> Findings:
    """Each sees what the one before it left. Raises `Stopped`."""
    checked, entries = Checked(stage, text, tool, run.context), []
    for guardrail in run.agent.policy.guarding(stage, tool, seen_by):
        began = time.perf_counter()
        fields = await run.unless_stopped(_verdict(guardrail, checked))
        if (replacement := fields.get("replacement")) is not None:
            checked = replace(checked, text=replacement)
        if stage in ("output", "tool_output"):
            fields.pop("replacement", None)
        took = time.perf_counter() - began
        entries.append(GuardrailChecked(guardrail=guardrail.name, stage=stage, about=about, seconds=took, **fields))
        if fields["verdict"] not in ("allow", "replace"):
            break
    return Findings(entries, checked.text)


async def _verdict(guardrail: Guardrail, checked: Checked) -> dict[str, Any]:
    try:
        async with asyncio.timeout(guardrail.timeout) as limit:
            return _fields(await guardrail.check(checked), checked.stage)
    except (Exception, SystemExit) as error:
        said = str(error) if isinstance(error, PlayheadError) else f"It raised {type(error).__name__}: {error}"
        return {
            "verdict": "error",
            "reason": f"It took more than {guardrail.timeout:g} s." if limit.expired() else said,
        }


def _fields(verdict: object, stage: Stage) -> dict[str, Any]:
    match verdict := Allow() if verdict is None else verdict:
        case Allow():
            fields = {"verdict": "allow"}
        case Replace(text=str(text)):
            if stage == "tool_input" and not isinstance(_json.from_text(text), dict):
                raise GuardrailError("Its replacement for the arguments is not a JSON object.")
            fields = {"verdict": "replace", "replacement": text}
        case Refuse() if stage in ("tool_input", "tool_output"):
            fields = {"verdict": "refuse"}
        case Refuse() | Stop():
            fields = {"verdict": "stop"}
        case _:
            raise GuardrailError(f"It returned {verdict!r:.80}, and not None, Allow, Replace(text), Refuse or Stop.")
    return {**fields, "reason": str(verdict.reason), "usage": verdict.usage}
