"""A person's changes to a session's files. In a private workspace each is a snapshot, which the next run restores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from apps.accounts.models import User
from apps.agents.models import Agent
from apps.audit import services as audit
from apps.common.bodies import Upload
from apps.common.errors import Conflict
from apps.sessions import journal, services
from apps.sessions.models import Session
from apps.workspaces import building
from apps.workspaces.files import Files, found, refusals
from apps.workspaces.sources import clean_path
from apps.workspaces.unpacking import Intake
from playhead.entries import StateSaved
from playhead.tools.sandbox.base import MIB
from playhead.tools.workspace import PrivateFolders, Workspace
from playhead.tools.workspace.folder import Folder, in_git, join
from playhead.tools.workspace.private import MAX_ITEMS
from playhead.tools.workspace.snapshots import Node, Snapshots
from playhead.tools.workspace.syncing import Quota

takes_uploads = Upload(
    lambda: settings.MAX_IMPORT_BYTES,
    lambda: f"An upload may have {settings.MAX_IMPORT_BYTES:,} bytes (PLAYHEAD_MAX_IMPORT_BYTES). Send it in parts.",
)


@dataclass(frozen=True)
class Parcel:
    files: Sequence["UploadedFile[bytes]"]
    paths: Sequence[str] = ()
    """One for each file, since a form drops the folders from a file's name."""
    folder: str = ""
    unpack: bool = False

    def placed(self) -> list[tuple[str, "UploadedFile[bytes]"]]:
        if not self.files:
            raise ValidationError({"files": "Choose at least one file."})
        if self.paths and len(self.paths) != len(self.files):
            raise ValidationError({"paths": f"There are {len(self.paths)} paths for {len(self.files)} files."})
        # Browsers and curl write a name's quotation marks as %22, and Django leaves them so.
        names = self.paths or [(file.name or "file").replace("%22", '"') for file in self.files]
        if not all(clean_path(name, "paths") for name in names):
            raise ValidationError({"paths": "A path is empty."})
        return [
            (clean_path(join(self.folder, name), "folder"), file) for name, file in zip(names, self.files, strict=True)
        ]


@dataclass(frozen=True)
class Receipt:
    added: int
    skipped: list[str]


@refusals()
def upload(session: Session, parcel: Parcel, *, by: User) -> Receipt:
    """Call it outside a transaction: unpacking would hold up every other writer."""
    _check_idle(session)
    files = Files(session)
    setup = building.setup_of(files.session.agent, session.owner)
    with files.snapshots.held():
        intake = Intake(files.snapshots, Quota(setup.max_size_mb * MIB, MAX_ITEMS))
        for path, file in parcel.placed():
            assert file.file is not None
            intake.add(path, file.file, unpack=parcel.unpack)
        if isinstance(files.place, Path):
            _write(Folder(files.place), intake.nodes, files.snapshots)
            audit.record("session.files_uploaded", actor=by, target=session, workspace=str(setup.pk))
        else:
            _save(files, files.place, intake.nodes, "session.files_uploaded", by)
    return Receipt(sum(node.kind != "folder" for node in intake.nodes.values()), intake.skipped)


def begin_with(agent: Agent, parcel: Parcel, *, by: User) -> tuple[Session, Receipt]:
    session = services.create_session(agent, by=by)
    try:
        return session, upload(session, parcel, by=by)
    except Exception:
        services.delete_session(session, by=by)
        raise


@refusals()
def remove(session: Session, path: str, *, by: User) -> None:
    _check_idle(session)
    files = Files(session)
    if not (path := found(files.source(), path).path):
        raise ValidationError({"path": "Name a file or folder in the workspace."})
    if isinstance(files.place, Path):
        raise Conflict("This folder is shared, and a deletion could not be undone. Delete it on the server.")
    with files.snapshots.held():
        _save(files, files.place, {path: None}, "session.file_removed", by)


def _save(files: Files, folders: PrivateFolders, changes: Mapping[str, Node | None], action: str, by: User) -> None:
    top = files.snapshots.changed(files.present_snapshot(folders), changes)
    if any(changes.values()):
        folders.quota.check(top.size, top.items - 1)
    with transaction.atomic():
        session = services.locked(files.session.pk)
        _check_idle(session)
        if session.tip_id != files.session.tip_id:
            raise Conflict("The session moved on meanwhile, so its files were left as they were. Try again.")
        journal.append(session, [StateSaved(key=Workspace.name, value=top.value)], None)
        audit.record(action, actor=by, target=session)


def _write(folder: Folder, nodes: Mapping[str, Node], snapshots: Snapshots) -> None:
    """People use a shared folder outside any sandbox, so it takes nothing that git would run, and no links."""
    resolved = {folder.resolve(path): node for path, node in nodes.items()}
    if odd := next((path for path, node in resolved.items() if in_git(path) or node.kind == "link"), None):
        raise ValidationError({"files": f"A shared folder takes neither links nor git's own files, such as {odd!r}."})
    for path, node in resolved.items():
        if node.kind == "folder":
            folder.make_folder(path)
        else:
            with snapshots.open(node) as content:
                folder.write(path, content, None if folder.find(path) else node.mode)


def _check_idle(session: Session) -> None:
    if session.is_working:
        raise Conflict("The agent is working on these files. Wait for it, or stop it.")
