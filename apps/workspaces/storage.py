"""Private folders and their snapshots, which lie in the data folder, apart for each owner."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from apps.sessions.models import Entry, Run, Session
from playhead import entries
from playhead.tools.sandbox.base import MIB
from playhead.tools.workspace import PrivateFolders, Workspace


def folders(owner: UUID, *, seed: Path | None = None, max_mb: int = 1) -> PrivateFolders:
    """The limit matters only for taking snapshots."""
    return PrivateFolders(Path(settings.DATA_DIR, "workspaces", str(owner)), seed=seed, max_bytes=max_mb * MIB)


def snapshot_in(fact: entries.Entry) -> str | None:
    return fact.value if isinstance(fact, entries.StateSaved) and fact.key == Workspace.name else None


def snapshots_in(rows: QuerySet[Entry]) -> Iterator[str]:
    return filter(None, (snapshot_in(row.fact) for row in rows.filter(type="state_saved")))


def confirm(fact: entries.Entry, session: Session, run: Run | None) -> None:
    if run and (snapshot := snapshot_in(fact)):
        transaction.on_commit(lambda: folders(session.owner_id).of(str(session.pk)).confirm(snapshot), robust=True)


def collect_on_commit(session: Session) -> None:
    """Not before, since a rollback brings no files back."""
    owner = session.owner_id
    transaction.on_commit(lambda: _collect(owner), robust=True)


def _collect(owner: UUID) -> None:
    if not (own := folders(owner)).home.exists():
        return
    # All that have no session, since a run that was at work during an earlier deletion may have written again.
    checkouts = own.checkouts()
    alive = set(map(str, Session.objects.filter(owner=owner).values_list("pk", flat=True)))
    for checkout in checkouts:
        if checkout.path.name not in alive:
            checkout.remove()

    def saved() -> Iterable[str]:
        return snapshots_in(Entry.objects.within(Session.objects.filter(owner=owner)))

    own.collect(saved)
