"""The context lens of a stored call, with what only the workbench knows: the window, and the calls around it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db.models import Case, F, TextField, Value, When

from apps.inspector.subjects import Subject
from apps.sessions import branches, transcript
from apps.sessions.models import Generation
from playhead import entries
from playhead.debug import Lens

_OPENERS = (
    "input_added",
    "model_called",
    "repeat_noticed",
    "answer_rejected",
    "compaction_started",
    "compacted",
    "text_added",
)


@dataclass(frozen=True)
class Step:
    """One call's input, as the provider counted it."""

    call: UUID
    number: int
    input_tokens: int
    cached_tokens: int


def _call_before(subject: Subject) -> str | None:
    """For a turn, the turn before. A summarising call shares nothing with any other, so it is compared with none."""
    if subject.summarises:
        return None
    calls = branches.rows_to(subject.row.entry.parent_id).filter(type="model_called").only("data").reverse()
    facts = (row.fact for row in calls.iterator(chunk_size=10))
    return next((fact.id for fact in facts if isinstance(fact, entries.ModelCalled) and not fact.purpose), None)


class Reading:
    def __init__(self, subject: Subject, tip: UUID | None = None) -> None:
        """`tip` is the end of the branch over which growth is shown: by default, the call's reply."""
        self._subject = subject
        self._tip = tip
        generation = subject.shown
        call = _call_before(subject)
        before = Generation.objects.filter(pk=UUID(call), removed_at=None).first() if call else None
        self.previous = call if before else None
        self.lens = Lens.of(generation, Subject(before, subject.viewer).shown if before else None)
        self.repairs = generation.request.repairs
        self.adapted = [repair for repair in self.repairs if repair.action != "filled"]
        self.is_masked = len(self.repairs) - len(self.adapted) > len(subject.private)
        own = (subject.revision and subject.revision.context_window) or subject.agent.context_window
        self.window = subject.destination.window or own

    @cached_property
    def roles(self) -> list[tuple[str, int]]:
        """Estimated tokens by who speaks, in order of appearance."""
        totals: Counter[str] = Counter()
        for share in self.lens.shares:
            totals[share.part.role] += share.tokens
        return [(role, tokens) for role, tokens in totals.items() if tokens]

    @cached_property
    def growth(self) -> list[Step]:
        steps: list[Step] = []
        counts = False
        for pk, kind, data in self._rows:
            if kind == "model_called":
                if counts := data != "helper" or pk == self._subject.row.pk:
                    steps.append(Step(pk, len(steps) + 1, 0, 0))
            elif data and counts and isinstance(ended := entries.load_entry(data), entries.ReplyEnded):
                steps[-1] = Step(steps[-1].call, len(steps), ended.usage.input_tokens, ended.usage.cached_tokens)
        if self._tip is None:
            usage = self._subject.generation.usage
            steps[-1] = Step(steps[-1].call, len(steps), usage.input_tokens, usage.cached_tokens)
        return steps

    @cached_property
    def blocks(self) -> dict[str, UUID]:
        """For each entry, the one that opens its block in the conversation."""
        found, opener = {}, None
        for pk, kind, _ in self._rows:
            if opener is None or kind in _OPENERS:
                opener = pk
            found[str(pk)] = opener
        return found

    @cached_property
    def _rows(self) -> list[tuple[UUID, str, str]]:
        helper = When(type="model_called", data__contains=transcript.HELPER, then=Value("helper"))
        usage = Case(When(type="reply_ended", then=F("data")), helper, default=Value(""), output_field=TextField())
        return list(branches.rows_to(self._tip or self._subject.row.pk).values_list("pk", "type", usage))
