"""Keeps the rows in step with the entries, in the transaction that appends them."""

from django.utils import timezone

from apps.approvals import approvers
from apps.approvals.models import Approval, ApprovalStatus
from apps.sessions import branches
from apps.sessions.models import Run, Session
from playhead import deciding, entries

_AFTER = {
    "approve": ApprovalStatus.APPROVED,
    "reject": ApprovalStatus.REJECTED,
    "answer": ApprovalStatus.ANSWERED,
    "fail": ApprovalStatus.FAILED,
    "retry": ApprovalStatus.RETRIED,
    "expire": ApprovalStatus.EXPIRED,
}


def index(fact: entries.Entry, session: Session, run: Run | None) -> None:
    """A child's wait is passed up to the run that called it, and is listed there."""
    if run is None or run.parent_id:
        return
    match fact:
        case entries.RunPaused():  # Not the suspension itself: no word is taken until the run has paused.
            _add(session, run)
        case entries.CallDecided(word=word) | entries.CallReleased(word=entries.Word() as word):
            _close(session, run, fact.call, _AFTER[word.action], word.by)
        case entries.CallReleased():
            _close(session, run, fact.call, ApprovalStatus.RETRIED)
        case entries.CallAnswered(by_person=True):
            _close(session, run, fact.call, ApprovalStatus.ANSWERED if fact.outcome == "ok" else ApprovalStatus.FAILED)
        case entries.CallAnswered(outcome="not_run" | "interrupted"):
            _close(session, run, fact.call, ApprovalStatus.WITHDRAWN)


def _add(session: Session, run: Run) -> None:
    for call in branches.state(session).calls.values():
        if call.suspended:
            tool, arguments = deciding.asked(call)
            values = {"run": run, "call": call.id, "tool": tool, "arguments": arguments}
            values["agent"] = approvers.agent_for(call.suspended, session)
            Approval.objects.get_or_create(entry_id=call.suspended.id, defaults=values)
    approvers.announce(session)


def _close(session: Session, run: Run, call: str, status: ApprovalStatus, by: str | None = None) -> None:
    approvers.announce(session)
    Approval.objects.pending().filter(run=run, call=call).update(
        status=status, decided_by=by or "", decided_at=timezone.now()
    )
