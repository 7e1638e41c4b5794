"""What a model is shown of a branch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from playhead import items
from playhead.entries import (
    AnswerRejected,
    CallAnswered,
    Entry,
    EntryId,
    InputAdded,
    ItemEdited,
    ModelCalled,
    OutputAdded,
    RepeatNoticed,
)
from playhead.errors import ConfigError
from playhead.prompt import ContextItem
from playhead.request import Repair


class Context:
    """Folds entries into items, with every call's id unique and results in the order that the calls were made."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.items: list[ContextItem] = []
        self.generation: EntryId | None = None
        """The latest model call."""
        self._call_ids: set[str] = set()
        self._open: dict[EntryId, str] = {}
        self._results: dict[EntryId, ContextItem] = {}
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        match entry:
            case InputAdded() | RepeatNoticed() | AnswerRejected():
                self.items.append(ContextItem(entry.id, entry.item))
            case ModelCalled():
                self.generation = entry.id
            case OutputAdded() if items.kind_of(entry.item) == "function_call":
                self.items.append(self._call(entry))
            case OutputAdded():
                self.items.append(ContextItem(entry.id, entry.item, entry.family, self.generation))
            case CallAnswered():
                self._answer(entry)
            case ItemEdited():
                self.items = edited(self.items, {entry.entry: entry.text})

    def _call(self, entry: OutputAdded) -> ContextItem:
        item, call_id = entry.item, entry.item.get("call_id")
        repairs: tuple[Repair, ...] = ()
        if not isinstance(call_id, str) or not call_id or call_id in self._call_ids:
            call_id = "call_" + entry.id.replace("-", "")
            item = {**item, "call_id": call_id}
            repairs = (Repair("rewrote", entry.id, "The call's id was missing or already used, so it got a new one."),)
        self._call_ids.add(call_id)
        self._open[entry.id] = call_id
        return ContextItem(entry.id, item, entry.family, self.generation, repairs)

    def _answer(self, entry: CallAnswered) -> None:
        self._results[entry.call] = ContextItem(entry.id, items.call_output(self._open[entry.call], entry.output))
        if len(self._results) == len(self._open):
            self.items.extend(self._results[call] for call in self._open)
            self._open, self._results = {}, {}


def edited(context: Sequence[ContextItem], changes: Mapping[EntryId, str | None]) -> list[ContextItem]:
    """With some entries' text replaced, or with None left out. A call and its result are left out together."""
    if unknown := changes.keys() - {source.entry for source in context}:
        raise ConfigError(f"Entry {min(unknown)} is not a message, a call or a result that the model was shown.")
    removed = {entry for entry, text in changes.items() if text is None}
    pairs = {call_id for source in context if source.entry in removed and (call_id := _pair_id(source.item))}
    return [
        source if (text := changes.get(source.entry)) is None else replace(source, item=_with_text(source.item, text))
        for source in context
        if source.entry not in removed and _pair_id(source.item) not in pairs
    ]


def _pair_id(item: items.Item) -> str:
    return str(item.get("call_id")) if items.kind_of(item) in ("function_call", "function_call_output") else ""


def _with_text(item: items.Item, text: str) -> items.Item:
    match kind := items.kind_of(item):
        case "message":
            return {**item, "content": text}
        case "function_call_output":
            return {**item, "output": text}
        case "function_call":
            try:
                items.parse_arguments(call := {**item, "arguments": text})
            except ValueError as error:
                raise ConfigError(f"The arguments of {items.name_of(item)} must be a JSON object: {error}.") from None
            return call
    raise ConfigError(f"A {kind} item is the provider's own, so it can be left out but not edited.")
