"""Reads a Responses stream. Nothing in it is trusted to be present, well formed or unique."""

from collections.abc import Iterator
from typing import Any

from playhead import _json, items
from playhead.errors import NetworkError, ProtocolError
from playhead.events import CallDelta, Delta, ReasoningDelta, TextDelta
from playhead.generation import Attempt, Generation
from playhead.items import Item
from playhead.models.http import ReplyReader
from playhead.models.openai import failures
from playhead.models.sse import EventParser
from playhead.usage import Usage

_MAX_COUNT = 2**31 - 1


class ResponsesReader(ReplyReader):
    def __init__(self, address: str, model: str, *, max_event_bytes: int) -> None:
        self._address = address
        self._model = model
        self._parser = EventParser(max_event_bytes=max_event_bytes)
        self._recognised = False
        self._foreign = False
        self._begun: list[tuple[object, Item]] = []
        self._positions: dict[str, int] = {}
        self._finished: list[tuple[object, Item]] = []
        self._text: list[str] = []
        self._response: dict[str, Any] = {}

    def feed(self, chunk: bytes) -> Iterator[Delta]:
        for name, data in self._parser.feed(chunk):
            if self.done or data.strip() in (b"", b"[DONE]"):
                continue
            try:
                event = _json.from_wire(data)
            except ValueError:
                event = None
            if isinstance(event, dict):
                if delta := self._take(event.get("type") or name.decode(errors="replace"), event):
                    yield delta
            elif name == b"error":
                raise failures.from_stream(data.decode(errors="replace"), self._address, self._model)
            elif name not in (b"ping", b"keepalive"):
                raise ProtocolError(
                    f"{self._address} sent an event that is not a JSON object: {failures.excerpt(data)}. "
                    "The server, or a proxy before it, does not speak the Responses API properly."
                )

    def _take(self, kind: object, event: dict[str, Any]) -> Delta | None:
        if isinstance(kind, str) and kind.startswith("response."):
            self._recognised = True
        text = event.get("delta")
        match kind:
            case "response.output_text.delta" | "response.refusal.delta" if text and isinstance(text, str):
                self._text.append(text)
                return TextDelta(text, self._position(event))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" if isinstance(text, str):
                return ReasoningDelta(text, self._position(event))
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                return ReasoningDelta("\n\n", self._position(event))
            case "response.function_call_arguments.delta" if isinstance(text, str):
                position = self._position(event)
                return CallDelta(text, position, items.name_of(self._begun[position][1]) if self._begun else "")
            case "response.output_item.added" if isinstance(item := event.get("item"), dict):
                _add_once(self._begun, event, item)
                self._positions[str(item.get("id"))] = len(self._begun) - 1
            case "response.output_item.done" if isinstance(item := event.get("item"), dict):
                _add_once(self._finished, event, item)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._close(_object(event.get("response")), kind)
            case _ if kind == "error" or (event.get("error") and not str(kind).startswith("response.")):
                raise failures.from_stream(event, self._address, self._model)
            case _ if "choices" in event:
                raise failures.chat_completions(self._address)
            case _:
                self._foreign = True
        return None

    def _position(self, event: dict[str, Any]) -> int:
        return self._positions.get(str(event.get("item_id")), max(len(self._begun) - 1, 0))

    def _close(self, response: dict[str, Any], kind: object = None) -> None:
        if kind == "response.failed" or response.get("status") == "failed":
            raise failures.from_stream(response, self._address, self._model)
        self._response = {**response, "status": "incomplete"} if kind == "response.incomplete" else response
        self.done = True

    def finish(self, generation: Generation, attempt: Attempt) -> None:
        if not self.done:
            self._read_unstreamed(attempt)
        usage, output = _usage(_object(self._response.get("usage"))), self._output()
        cut_off = self._cut_off(output, usage, generation.setup.settings.max_output_tokens)
        if not cut_off and _count_calls([item for _, item in self._begun]) > _count_calls(output):
            raise NetworkError(f"{self._address} closed the reply before one of its tool calls was complete.")
        generation.output, generation.usage, generation.cut_off = output, usage, cut_off

    def _read_unstreamed(self, attempt: Attempt) -> None:
        """There was no closing event. Unless the server ignored `stream` and sent the reply whole, say why."""
        is_stream = "text/event-stream" in attempt.headers.get("content-type", "")
        try:
            body = _json.from_wire(attempt.body)
        except ValueError:
            body = None
        if isinstance(body, dict):
            if body.get("object") == "response" and body.get("status") in ("completed", "incomplete", "failed"):
                return self._close(body)
            if body.get("error"):
                raise failures.from_stream(body, self._address, self._model)
            if "choices" in body:
                raise failures.chat_completions(self._address)
        elif self._recognised or (is_stream and not self._foreign and not attempt.body.lstrip().startswith(b"<")):
            raise NetworkError(f"The stream from {self._address} ended before the reply was complete.")
        raise ProtocolError(
            f"{self._address} answered with {failures.describe(attempt)}, not a model's reply. {failures.CHECK_ADDRESS}"
        )

    def _output(self) -> list[Item]:
        finished = self._finished
        if all(isinstance(position, int) for position, _ in finished):
            finished = sorted(finished, key=lambda pair: _count(pair[0]))
        output = [item for _, item in finished]
        # The item events come first. The closing event's list may be null or empty, and only fills their gaps.
        listed = self._response.get("output")
        listed = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
        if len(listed) > len(output):
            by_id = {item["id"]: item for item in output if isinstance(item.get("id"), str)}
            output = [by_id.pop(str(item.get("id")), item) for item in listed if not _half_a_call(item, by_id)]
        if self._text and not items.answer_of(output):
            output = [item for item in output if items.kind_of(item) != "message"]
            first_call = next((n for n, item in enumerate(output) if _count_calls([item])), len(output))
            output.insert(first_call, items.assistant_message("".join(self._text)))
        return output

    def _cut_off(self, output: list[Item], usage: Usage, limit: int | None) -> str | None:
        if self._response.get("status") in ("incomplete", "cancelled"):
            return str(_object(self._response.get("incomplete_details")).get("reason") or "incomplete")
        if limit is not None and usage.output_tokens >= limit:
            return "max_output_tokens"  # Ollama and llama.cpp report "completed" here.
        return "incomplete" if any(item.get("status") == "incomplete" for item in output) else None


def _add_once(seen: list[tuple[object, Item]], event: dict[str, Any], item: Item) -> None:
    pair = (event.get("output_index"), item)
    if not (item.get("id") and pair in seen):  # Not the same event sent twice.
        seen.append(pair)


def _half_a_call(listed: Item, finished: dict[str, Item]) -> bool:
    is_call = items.kind_of(listed) == "function_call"
    return is_call and listed.get("status") == "in_progress" and str(listed.get("id")) not in finished


def _count_calls(output: list[Item]) -> int:
    return sum(items.kind_of(item) == "function_call" for item in output)


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        input_tokens=_count(usage.get("input_tokens")),
        output_tokens=_count(usage.get("output_tokens")),
        cached_tokens=_count(_object(usage.get("input_tokens_details")).get("cached_tokens")),
        reasoning_tokens=_count(_object(usage.get("output_tokens_details")).get("reasoning_tokens")),
    )


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value <= _MAX_COUNT else 0
