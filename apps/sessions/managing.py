"""What is done to a person's sessions over their head: by an admin, or because their access has ended."""

from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.sessions import audience, live, services
from apps.sessions.models import OPEN, Session


@transaction.atomic
def stop(session: Session, *, by: User | None) -> bool:
    """Whether it had a run to stop."""
    held = Session.objects.select_for_update(no_key=True).filter(pk=session.pk).first()
    if not (held and (run := held.runs.filter(status__in=OPEN).first())):
        return False
    services.cancel(run)
    audit.record("session.stopped", actor=by, target=held, owner=held.owner.email)
    return True


def end_access(person: User) -> None:
    """Their pages close. Their runs go on if they were only signed out."""
    live.changed(audience.access_of(person.pk))
    if not person.is_active:
        for session in Session.objects.filter(owner=person, runs__status__in=OPEN, runs__parent=None):
            stop(session, by=None)
