"""What the parts of a request say, read back from the bytes that were sent."""

import json
from dataclasses import dataclass

from playhead import items
from playhead.request import SYNTAX, Part, Request


@dataclass(frozen=True)
class ReadPart:
    kind: str
    ref: str
    role: str
    """Who speaks in it: instructions, tools, user, assistant, reasoning, call, result or settings."""
    label: str
    text: str
    size: int

    @property
    def is_json(self) -> bool:
        return self.role in ("tools", "call", "result", "settings")


def read_output(output: list[items.Item]) -> list[ReadPart]:
    """A reply's items, in the same form."""
    return [ReadPart("output", "", *_read_item(item), 0) for item in output]


def read(request: Request) -> list[ReadPart]:
    return [_read(part) for part in request.parts if part.origin != SYNTAX and part.origin.kind != "model"]


def _read(part: Part) -> ReadPart:
    kind, ref = part.origin
    data = part.data.decode()
    if kind == "instructions":
        role, label, text = kind, "Instructions", json.loads(f'"{data}"')
    elif kind == "tool":
        role, label, text = "tools", f"Tool {ref}", data.removeprefix(",")
    elif kind == "entry":
        role, label, text = _read_item(json.loads(data.removeprefix(",")))
    else:
        role, label, text = kind, kind.capitalize(), "{" + data.removeprefix(",")
    return ReadPart(kind, ref, role, label, text, len(part.data))


def _read_item(item: items.Item) -> tuple[str, str, str]:
    match kind := items.kind_of(item):
        case "message":
            return str(item.get("role")), str(item.get("role")).capitalize(), items.text_of(item)
        case "reasoning":
            return "reasoning", "Reasoning", items.text_of(item) or "(encrypted)"
        case "function_call":
            return "call", f"Call {items.name_of(item)}", items.arguments_of(item)
        case "function_call_output":
            return "result", "Result", items.text_of(item)
    return "assistant", kind, json.dumps(item)
