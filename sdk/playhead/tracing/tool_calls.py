"""The spans of tool calls: one for each time a tool is entered, and one for each wait for a person."""

from playhead import items
from playhead.entries import (
    RUNTIME,
    CallAnswered,
    CallDecided,
    CallReleased,
    CallStarted,
    CallSuspended,
    Entry,
    EntryId,
    OutputAdded,
)
from playhead.files import with_names
from playhead.tracing.ledger import Ledger
from playhead.tracing.spans import Span, SpanStatus


class ToolCalls:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._items: dict[EntryId, items.Item] = {}
        self._of_strategies: set[EntryId] = set()
        self._entered: set[EntryId] = set()

    def asked(self, entry: OutputAdded) -> None:
        if items.kind_of(entry.item) == "function_call":
            self._items[entry.id] = entry.item
            if entry.family == RUNTIME:
                self._of_strategies.add(entry.id)

    def started(self, entry: CallStarted) -> None:
        if lost := self._ledger.find("tool", call=entry.call):
            self._ledger.end(lost, entry.at, "interrupted", cause="crashed")
        self._start_tool(entry, entry.call)
        self._entered.add(entry.call)

    def suspended(self, entry: CallSuspended) -> None:
        if tool := self._ledger.find("tool", call=entry.call):
            crashed = entry.reason == "unknown_outcome"
            status: SpanStatus = "interrupted" if crashed else "suspended"
            self._ledger.end(tool, entry.at, status, cause="crashed" if crashed else None)
        name, content = items.name_of(self._items.get(entry.call, {})), {"prompt": entry.prompt}
        self._ledger.start("wait", entry.id, name, entry.at, content=content, call=entry.call, reason=entry.reason)

    def released(self, entry: CallReleased) -> None:
        if tool := self._ledger.find("tool", call=entry.call):
            self._ledger.end(tool, entry.at, "suspended")
        if wait := self._ledger.find("wait", call=entry.call):
            self._ledger.end(wait, entry.at, resolution=entry.word.action if entry.word else "retry")

    def decided(self, entry: CallDecided) -> None:
        word = entry.word
        if word.arguments is not None:
            self.changed(entry.call, word.arguments)
        if wait := self._ledger.find("wait", call=entry.call):
            status: SpanStatus = "interrupted" if word.action == "expire" else "ok"
            content = {"arguments": word.arguments, "reason": word.text}
            self._ledger.end(wait, entry.at, status, content=content, resolution=word.action)

    def changed(self, call: EntryId, arguments: str) -> None:
        self._items[call] = self._items.get(call, {}) | {"arguments": arguments}

    def answered(self, entry: CallAnswered) -> None:
        content = {"result": with_names(entry.output, entry.files), "traceback": entry.traceback}
        if (wait := self._ledger.find("wait", call=entry.call)) and entry.by_person:
            self._ledger.end(wait, entry.at, content=content, resolution="answer" if entry.outcome == "ok" else "fail")
        elif wait:
            self._ledger.end(wait, entry.at, "interrupted", content=content)
        else:
            # A call that was refused, or closed before its turn, has a span of no length.
            tool = self._ledger.find("tool", call=entry.call) or self._start_tool(entry, entry.call)
            shortened = True if entry.full_output else None
            self._ledger.end(tool, entry.at, entry.outcome, content=content, shortened=shortened)
        self._items.pop(entry.call, None)

    def _start_tool(self, entry: Entry, call: EntryId) -> Span:
        item = self._items.get(call, {})
        name, content = items.name_of(item), {"arguments": items.arguments_of(item)}
        redone = True if call in self._entered and isinstance(entry, CallStarted) else None
        by_strategy = True if call in self._of_strategies else None
        return self._ledger.start(
            "tool", entry.id, name, entry.at, content=content, call=call, redone=redone, by_strategy=by_strategy
        )
