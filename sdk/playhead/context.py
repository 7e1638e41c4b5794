"""What a model is shown of a branch."""

from collections.abc import Iterable

from playhead import items
from playhead.entries import CallAnswered, Entry, EntryId, InputAdded, ModelCalled, OutputAdded, RepeatNoticed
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
            case InputAdded() | RepeatNoticed():
                self.items.append(ContextItem(entry.id, entry.item))
            case ModelCalled():
                self.generation = entry.id
            case OutputAdded() if items.kind_of(entry.item) == "function_call":
                self.items.append(self._call(entry))
            case OutputAdded():
                self.items.append(ContextItem(entry.id, entry.item, entry.family, self.generation))
            case CallAnswered():
                self._answer(entry)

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
