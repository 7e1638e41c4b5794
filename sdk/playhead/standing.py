"""What holds for a branch from one run to the next, besides its conversation."""

from collections.abc import Iterable

from playhead.entries import (
    Branched,
    CallAnswered,
    CallStarted,
    Decided,
    Entry,
    EntryId,
    GuardrailChecked,
    HandedOff,
    InputAdded,
    ModelCalled,
    RunEnded,
    StateSaved,
    TrustEnded,
    TrustGiven,
)


class Standing:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.saved: dict[str, str] = {}
        self.trusts: dict[EntryId, TrustGiven] = {}
        self.decisions: dict[str, list[Decided]] = {}
        """By strategy, oldest first."""
        self.unchecked: list[EntryId] = []
        """Messages that the model of the agent that has the conversation has yet to see."""
        self.seen_by: dict[EntryId, list[str]] = {}
        """The guardrails that have seen each message of the present request."""
        self._unfinished: set[EntryId] = set()
        self._last_started: EntryId | None = None
        for entry in entries:
            self.apply(entry)

    @property
    def interrupted(self) -> bool:
        """Whether a call has started since the last saved state, and was not seen to its end."""
        return bool(self._unfinished)

    def apply(self, entry: Entry) -> None:
        match entry:
            case StateSaved():
                self.saved[entry.key] = entry.value
                self._unfinished, self._last_started = set(), None
            case Decided():
                self.decisions.setdefault(entry.strategy, []).append(entry)
            case TrustGiven():
                self.trusts[entry.id] = entry
            case TrustEnded():
                self.trusts = {key: trust for key, trust in self.trusts.items() if entry.trust not in (None, key)}
            case InputAdded():
                if not entry.steering:
                    self.seen_by = {message: self.seen_by[message] for message in self.unchecked}
                self.unchecked.append(entry.id)
                self.seen_by[entry.id] = []
            case HandedOff():
                self.unchecked = list(self.seen_by)
            case ModelCalled(purpose=None):
                self.unchecked, self._last_started = [], None
            case GuardrailChecked(stage="input") if entry.verdict != "error":
                self.seen_by.get(entry.about, []).append(entry.guardrail)
            case CallStarted():
                self._unfinished.add(entry.call)
                self._last_started = entry.call
            case RunEnded() if self._last_started:  # A call that finished as the run was stopping was not saved.
                self._unfinished.add(self._last_started)
            case CallAnswered(outcome="ok" | "error", by_person=False):
                self._unfinished.discard(entry.call)
            case Branched():
                self._unfinished, self._last_started = set(), None
