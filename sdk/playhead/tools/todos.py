"""A to-do list. The transcript is its only store, so a fork or a restart has the list as it was."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from playhead.tools.function import tool
from playhead.tools.output import Result

__all__ = ["todo"]


class Step(BaseModel, defer_build=True):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
    status: Literal["pending", "in_progress", "done"] = "pending"


@tool(risk="read", display="todo")
async def todo(items: Annotated[list[Step], Field(max_length=100)]) -> Result:
    """Keep a to-do list that the user sees, for work of three steps or more.

    Each call replaces the whole list, so send finished steps too. Mark a step in_progress when you start it, and done
    as soon as it is.

    Args:
        items: Every step, in order. An empty list clears it.
    """
    return Result(_summary(items), shown=json.dumps([step.model_dump() for step in items], ensure_ascii=False))


def _summary(steps: list[Step]) -> str:
    if not steps:
        return "The list is empty."
    left = [step for step in steps if step.status != "done"]
    count = f"{len(steps) - len(left)} of {len(steps)} done."
    if started := [step.text for step in left if step.status == "in_progress"]:
        return f"{count} In progress: {'; '.join(started)}"
    return f"{count} Next: {left[0].text}" if left else count
