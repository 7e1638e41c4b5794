"""Writes a prompt as the parts of a Responses request."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from playhead import items
from playhead._json import to_wire
from playhead.errors import ConfigError
from playhead.items import Item
from playhead.prompt import ContextItem, Instruction, Prompt, Setup, ToolSpec
from playhead.request import Origin, Part, Repair

_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OPEN_INSTRUCTIONS, _QUOTE = Part(b',"instructions":"'), Part(b'"')
_OPEN_TOOLS, _OPEN_INPUT, _BRACKET = Part(b',"tools":['), Part(b',"input":['), Part(b"]")
_FROM_TRANSCRIPT = "the conversation is sent whole with every request"
_RESERVED = {
    "model": "name the model in OpenAI(...)",
    "instructions": "use the agent's instructions",
    "tools": "use the agent's tools",
    "stream": "replies are always streamed",
    "background": "replies are always streamed",
    "input": _FROM_TRANSCRIPT,
    "previous_response_id": _FROM_TRANSCRIPT,
    "conversation": _FROM_TRANSCRIPT,
    **dict.fromkeys(
        ("temperature", "top_p", "max_output_tokens", "tool_choice", "parallel_tool_calls"),
        "use the setting of that name",
    ),
}


def encode_request(prompt: Prompt, *, model: str, family: str) -> tuple[list[Part], list[Repair]]:
    """What changes least comes first, so that each request starts with the bytes of the one before."""
    setup = prompt.setup
    parts = [Part(b'{"model":' + to_wire(model), Origin("model"))]
    if setup.instructions:
        parts += [_OPEN_INSTRUCTIONS, *(_instruction(part, n) for n, part in enumerate(setup.instructions)), _QUOTE]
    if setup.tools:
        parts += [_OPEN_TOOLS, *(_tool(spec, n) for n, spec in enumerate(setup.tools)), _BRACKET]
    history, repairs = _history(prompt.items, family)
    settings = Part(b"," + to_wire(_settings(setup))[1:], Origin("settings"))
    return [*parts, _OPEN_INPUT, *history, _BRACKET, settings], repairs


def _instruction(instruction: Instruction, position: int) -> Part:
    text = f"\n\n{instruction.text}" if position else instruction.text
    return Part(to_wire(text)[1:-1], Origin("instructions", instruction.source))


def _tool(spec: ToolSpec, position: int) -> Part:
    # Strict mode is the API's default. It would make optional parameters required, behind the user's back.
    tool = {
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": spec.parameters,
        "strict": False,
    }
    return Part((b"," if position else b"") + to_wire(tool), Origin("tool", spec.name))


def _settings(setup: Setup) -> dict[str, Any]:
    settings = setup.settings
    reasoning = _present({"effort": settings.reasoning_effort, "summary": settings.reasoning_summary})
    choice: object = settings.tool_choice
    if choice not in (None, "auto", "none", "required"):
        choice = {"type": "function", "name": choice}
    body = _present(
        {
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "max_output_tokens": settings.max_output_tokens,
            "reasoning": reasoning or None,
            # OpenAI returns encrypted reasoning unasked, and its other models refuse to be asked. Some compatible
            # servers do need asking, which is safe once the settings show that the model reasons.
            "include": ["reasoning.encrypted_content"] if reasoning else None,
            "tool_choice": choice if setup.tools else None,
            "parallel_tool_calls": settings.parallel_tool_calls if setup.tools else None,
            "store": False,
            "stream": True,
        }
    )
    for name, value in settings.extra_body.items():
        if name in _RESERVED:
            raise ConfigError(f"extra_body cannot set {name!r}: {_RESERVED[name]}.")
        body[name] = {**body[name], **value} if isinstance(body.get(name), dict) and isinstance(value, dict) else value
    return body


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _if_a(kind: type, value: object) -> object:
    return value if isinstance(value, kind) else None


def _history(context: Sequence[ContextItem], family: str) -> tuple[list[Part], list[Repair]]:
    parts: list[Part] = []
    repairs: list[Repair] = []
    follower: ContextItem | None = None
    # Backwards, since whether reasoning is sent depends on what is sent after it.
    for source in reversed(context):
        if (encoded := source.encoded.get(family)) is None:
            encoded = source.encoded[family] = _encode(source, family)
        part, made = encoded
        if (
            part
            and source.item.get("type") == "reasoning"
            and (not follower or follower.generation != source.generation)
        ):
            part, made = None, (Repair("dropped", source.entry, "Reasoning is refused without the item it led to."),)
        if made:
            repairs += reversed(made)
        if part:
            parts.append(part)
            follower = source
    if parts:
        parts[-1] = Part(parts[-1].data[1:], parts[-1].origin)  # The first item has no comma before it.
    return parts[::-1], repairs[::-1]


def _encode(source: ContextItem, family: str) -> tuple[Part | None, tuple[Repair, ...]]:
    notes: list[str] = []
    item = _wire_item(source, family, notes)
    repairs = (*source.repairs, *(Repair("rewrote" if item else "dropped", source.entry, note) for note in notes))
    return (Part(b"," + to_wire(item), Origin("entry", source.entry)) if item else None), repairs


def _wire_item(source: ContextItem, family: str, notes: list[str]) -> Item | None:
    """Item ids are left out: with nothing stored at the provider, an id is a reference that it cannot resolve."""
    item = source.item
    match items.kind_of(item):
        case "message" if source.family is None:
            return item
        case "message":
            if text := items.text_of(item):
                phase = _if_a(str, item.get("phase"))
                return _present({"type": "message", "role": "assistant", "content": text, "phase": phase})
            notes.append("The message has no text.")
            return None
        case "function_call":
            return _call(item, notes)
        case "function_call_output" if source.family is None:
            return {**item, "call_id": _identifier(item["call_id"])}
        case "function_call_output" | "unknown":
            notes.append("A reply cannot hold this item, and the API would refuse it.")
            return None
        case _ if source.family not in (None, family):
            notes.append(f"Only {source.family}, which wrote this {items.kind_of(item)} item, can read it.")
            return None
        case "reasoning":
            return _reasoning(item, notes)
    return item


def _call(item: Item, notes: list[str]) -> Item:
    name, call_id, arguments = items.name_of(item), item["call_id"], items.arguments_of(item)
    if _identifier(name) != name or _identifier(call_id) != call_id:
        notes.append("The call's id or tool name was too long, or had characters that the API refuses.")
    try:
        items.parse_arguments(item)
    except ValueError:
        # Local servers parse past calls, and would refuse every later request of the session.
        arguments = "{}"
        notes.append("The call's arguments were not a JSON object, so they are sent as {}.")
    return {"type": "function_call", "call_id": _identifier(call_id), "name": _identifier(name), "arguments": arguments}


def _reasoning(item: Item, notes: list[str]) -> Item | None:
    summary, content = _if_a(list, item.get("summary")), _if_a(list, item.get("content"))
    kept = {"type": "reasoning", "summary": summary or [], "content": content or None}
    if _if_a(str, item.get("encrypted_content")):
        return _present({**kept, "encrypted_content": item["encrypted_content"]})
    if kept["content"]:
        return _present({**kept, "id": _if_a(str, item.get("id"))})  # Open models return their reasoning in the clear.
    notes.append("The provider returned a summary only, without the reasoning that it would need back.")
    return None


def _identifier(text: str) -> str:
    if _IDENTIFIER.fullmatch(text):
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', text)[:50]}_{digest}"
