from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import User
from apps.agents.models import Agent
from apps.audit import services as audit
from apps.common.text import printable
from apps.sessions import generations, journal
from apps.sessions.models import Session
from apps.sessions.services import create_session
from playhead.archive import Archive, ArchiveError, loads
from playhead.debug import parts
from playhead.entries import InputAdded
from playhead.request import Origin, Part, Request
from playhead.sessions.packing import Packer


def import_session(data: bytes, agent: Agent, *, by: User) -> Session:
    """A new session from an exported file. The agent answers its next message; nothing runs before that."""
    try:
        archive = loads(data).adopted()  # Before the transaction, which holds up every other writer.
        _check_readable(archive)
    except ArchiveError as error:
        raise ValidationError({"file": printable(str(error))}) from None
    with transaction.atomic():
        session = create_session(agent, by=by, title=archive.title or _first_message(archive))
        journal.append(session, archive.entries, None)
        packer = Packer(generations.manifests)
        for generation in archive.generations:
            generations.save(generation, owner=by.pk, packer=packer)
        audit.record("session.imported", actor=by, target=session, entries=len(archive.entries), bytes=len(data))
    return session


def _check_readable(archive: Archive) -> None:
    """The SDK keeps the bytes of any adapter. The Inspector has to show them."""
    by_protocol: dict[Origin | None, dict[Part, None]] = {}
    for generation in archive.generations:
        model = next((part.origin for part in generation.request.parts if part.origin.kind == "model"), None)
        by_protocol.setdefault(model, {}).update(dict.fromkeys(generation.request.parts))
    try:
        for distinct in by_protocol.values():
            parts.read(Request("", {}, tuple(distinct)))
    except ValueError:
        raise ArchiveError("The file holds requests in a form that this Playhead cannot read.") from None


def _first_message(archive: Archive) -> str:
    return next((journal.title_of(entry) for entry in archive.entries if isinstance(entry, InputAdded)), "")
