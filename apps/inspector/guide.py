"""Leads through the demo's planted fault. Where someone stands is read from what they have done."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.urls import reverse
from django.utils.http import urlencode

from apps.agents.demo import desk
from apps.inspector.models import Job, JobKind, JobStatus
from apps.sessions import branches
from apps.sessions.models import Session
from playhead import entries, items


@dataclass(frozen=True)
class Step:
    number: int
    text: str
    link: str = ""
    query: str = ""
    """What the link shows in the Inspector. Without one, it leads to `url`."""
    url: str = ""
    of = 5


def next_step(session: Session, chosen: dict[str, Any]) -> Step | None:
    agent = session.agent
    if not agent.is_demo or not (call := _refunding_call(session)):
        return None

    def step(number: int, text: str, link: str, tab: str, job: Job | None = None) -> Step:
        there = chosen.get("call") == call and chosen.get("tab", "context") == tab
        if there and (job is None or chosen.get("job") == job.pk):
            return Step(number, text)
        return Step(
            number, text, link, urlencode({"call": str(call), "tab": tab, **({"job": str(job.pk)} if job else {})})
        )

    jobs = Job.objects.filter(owner=session.owner_id, generation=call, status=JobStatus.COMPLETED).defer("request")
    blame = next((job for job in jobs.filter(kind=JobKind.BLAME) if job.report["causes"]), None)
    replay = next((job for job in jobs.filter(kind=JobKind.REPLAY) if "instructions" in job.spec["edits"]), None)
    if agent.cases.filter(generation=call).exists():
        text = "The case is saved. Run it against both revisions, to see it fail before the fix and pass after."
        return Step(5, text, "Open the cases", url=reverse("inspector:cases", args=[agent.pk]))
    if desk.STALE_LINE not in agent.instructions:
        text = "Fixed. So that it stays fixed, save this call as a case that must not call refund."
        return step(5, text, "Save a case", "case", replay)
    if replay:
        return step(
            4, "The tally shows whether the edit works. If it does, apply it to the agent.", "Open it", "replay", replay
        )
    if blame:
        return step(
            3, "One cause is an offer that ended long ago. Replay without it.", "Open the causes", "blame", blame
        )
    if chosen.get("call") == call:
        return step(
            2,
            "This is all that the model saw. Which part made it call refund? Let blame find out.",
            "Open Blame",
            "blame",
        )
    return step(1, "The shop refunds for 30 days, yet the desk refunded an older order.", "See what it saw", "context")


def _refunding_call(session: Session) -> UUID | None:
    """The latest model call on the branch that refunded the order which is too old for it."""
    call = found = None
    for fact in branches.entries_to(session.tip_id):
        if isinstance(fact, entries.ModelCalled):
            call = UUID(fact.id)
        elif isinstance(fact, entries.OutputAdded) and items.name_of(fact.item) == desk.refund.name:
            found = call if str(desk.OLD_ORDER) in items.arguments_of(fact.item) else found
    return found
