"""Writes a scripted reply in the wire format of the Responses API."""

import hashlib
import itertools
import json
import time
import uuid
from collections.abc import Generator, Iterator
from typing import Any, TypeAlias

from playhead.items import Item
from playhead.testing.replies import Call, Counts, Drop, Gate, Refusal, Reply, StreamError, Text, Thought
from playhead.usage import Usage

_Events: TypeAlias = Generator[dict[str, Any] | Gate, None, Item]


def seal(summary: str) -> str:
    """Stands in for encryption: altered reasoning no longer matches it."""
    return "sealed-" + hashlib.sha256(summary.encode(errors="surrogatepass")).hexdigest()


def error_body(refusal: Refusal) -> bytes:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return json.dumps(
        {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.code}}
    ).encode()


def stream(reply: Reply, *, model: str, request_size: int) -> Iterator[bytes | Gate | Drop]:
    numbers = itertools.count()
    for event in _events(reply, model, request_size):
        if isinstance(event, dict):
            data = json.dumps({**event, "sequence_number": next(numbers)}, separators=(",", ":"))
            yield f"event: {event['type']}\ndata: {data}\n\n".encode()
        else:
            yield event


def _events(reply: Reply, model: str, request_size: int) -> Iterator[dict[str, Any] | Gate | Drop]:
    response = {"id": _id("resp"), "object": "response", "created_at": int(time.time()), "model": model}
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}
    output: list[Item] = []
    counts = None
    for step in reply.steps:
        match step:
            case Text():
                output.append((yield from _message(step, len(output))))
            case Thought():
                output.append((yield from _reasoning(step, len(output))))
            case Call():
                output.append((yield from _call(step, len(output))))
            case Counts():
                counts = step
            case StreamError():
                yield {"type": "error", "code": step.code, "message": step.message, "param": None}
                return
            case Drop():
                yield step
                return
            case _:
                raise ValueError("fails() and raw() are whole responses, and cannot be joined to other steps.")
    # Unless the script gives counts, they are a rough four bytes to the token.
    estimate = Usage(input_tokens=request_size // 4, output_tokens=sum(map(_size, reply.steps)) // 4 + 1)
    yield _closing({**response, "output": output}, counts or Counts(estimate, None))


def _size(step: object) -> int:
    if isinstance(step, Text | Thought):
        return len(_joined(step))
    return len(step.name + step.arguments) if isinstance(step, Call) else 0


def _closing(response: dict[str, Any], counts: Counts) -> dict[str, Any]:
    usage, status = counts.usage, "incomplete" if counts.cut_off else "completed"
    return {
        "type": f"response.{status}",
        "response": {
            **response,
            "status": status,
            "incomplete_details": {"reason": counts.cut_off} if counts.cut_off else None,
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        },
    }


def _message(step: Text, index: int) -> _Events:
    item = {"id": _id("msg"), "type": "message", "role": "assistant", "status": "in_progress", "content": []}
    where = {"item_id": item["id"], "output_index": index, "content_index": 0}
    part = {"type": "output_text", "text": _joined(step), "annotations": []}
    yield {"type": "response.output_item.added", "output_index": index, "item": item}
    yield {"type": "response.content_part.added", **where, "part": {**part, "text": ""}}
    yield from _deltas(step, {"type": "response.output_text.delta", **where})
    yield {"type": "response.output_text.done", **where, "text": part["text"]}
    yield {"type": "response.content_part.done", **where, "part": part}
    return (yield from _done({**item, "status": "completed", "content": [part]}, index))


def _reasoning(step: Thought, index: int) -> _Events:
    item = {"id": _id("rs"), "type": "reasoning", "summary": []}
    where = {"item_id": item["id"], "output_index": index, "summary_index": 0}
    part = {"type": "summary_text", "text": _joined(step)}
    yield {"type": "response.output_item.added", "output_index": index, "item": item}
    yield {"type": "response.reasoning_summary_part.added", **where, "part": {**part, "text": ""}}
    yield from _deltas(step, {"type": "response.reasoning_summary_text.delta", **where})
    yield {"type": "response.reasoning_summary_part.done", **where, "part": part}
    return (yield from _done({**item, "summary": [part], "encrypted_content": seal(part["text"])}, index))


def _call(step: Call, index: int) -> _Events:
    call_id = _id("call") if step.call_id is None else step.call_id
    item = {"id": _id("fc"), "type": "function_call", "call_id": call_id, "name": step.name}
    where = {"item_id": item["id"], "output_index": index}
    yield {"type": "response.output_item.added", "output_index": index, "item": {**item, "arguments": ""}}
    yield {"type": "response.function_call_arguments.delta", **where, "delta": step.arguments}
    yield {"type": "response.function_call_arguments.done", **where, "arguments": step.arguments}
    return (yield from _done({**item, "arguments": step.arguments, "status": "completed"}, index))


def _done(item: Item, index: int) -> _Events:
    yield {"type": "response.output_item.done", "output_index": index, "item": item}
    return item


def _deltas(step: Text | Thought, event: dict[str, Any]) -> Iterator[dict[str, Any] | Gate]:
    for piece in step.pieces:
        yield piece if isinstance(piece, Gate) else {**event, "delta": piece}


def _joined(step: Text | Thought) -> str:
    return "".join(piece for piece in step.pieces if isinstance(piece, str))


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"
