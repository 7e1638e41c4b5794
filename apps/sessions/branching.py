"""Changes which branch of a session is the active one. No entry is ever changed or lost."""

from apps.common.errors import Conflict
from apps.sessions import branches, journal
from apps.sessions.models import Entry, Session, Status
from playhead import transitions


def move(session: Session, to: Entry | None) -> None:
    """Point a locked session at an entry, or before its first. No open call carries over, on either branch."""
    if session.is_working:
        raise Conflict("This session is still working. Wait for it, or stop it.")
    if session.status == Status.PAUSED:
        journal.append(session, transitions.stop(branches.state(session)), session.run)
    session.tip, session.length = to, to.number if to else 0
    session.save(update_fields=["tip", "length"])
    journal.append(session, transitions.branch_off(branches.state(session)), None)
