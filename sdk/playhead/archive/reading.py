"""Reads a file whole or not at all. A checksum can be recomputed, so nothing in the file is trusted."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from pydantic import ValidationError

from playhead import _json
from playhead.archive import layout, steps
from playhead.archive.contents import Archive, ArchiveError
from playhead.archive.opening import open_document
from playhead.archive.order import Branch
from playhead.entries import AttemptFailed, Entry, ModelCalled, ReplyEnded
from playhead.errors import ConfigError
from playhead.generation import Attempt, Generation
from playhead.prompt import Instruction, Setup, ToolSpec
from playhead.request import Origin, Part, Repair, Request
from playhead.settings import ModelSettings
from playhead.usage import Usage

MAX_PARTS = 25_000_000
"""Of all requests together. A small file can describe far more, and each one costs time and memory to import."""
_KINDS = {kind.model_fields["type"].default: kind for kind in get_args(Entry)}


def loads(data: bytes | str) -> Archive:
    """Raises `ArchiveError`, with the reason, for a file that is damaged, foreign or from a newer Playhead."""
    fields = open_document(data)
    with _at("its layout"):
        document = layout.Document.model_validate(fields)
    branch = Branch()
    for number, entry in enumerate(document.entries, 1):
        with _at(f"entry {number}"):
            branch.add(_entry(entry))
    if [entry.id for entry in branch.entries if isinstance(entry, ModelCalled)] != [g.id for g in document.generations]:
        raise ArchiveError("The file is damaged: its generations are not those of its model_called entries.")
    return Archive(branch.entries, _generations(document.generations), document.title)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
        field = ".".join(map(str, problem["loc"]))
        raise ArchiveError(f"The file is damaged in {place}: {field!a:.100}: {problem['msg']}.") from None
    except (ValueError, ConfigError, RecursionError) as error:
        raise ArchiveError(f"The file is damaged in {place}: {str(error).rstrip('.')}.") from None


def _entry(fields: dict[str, Any]) -> Entry:
    name = fields.get("type")
    kind = _KINDS.get(name) if isinstance(name, str) else None
    if kind is None or fields.keys() - kind.model_fields.keys():
        raise ArchiveError(
            f"The file has an entry of a type, or with a field, that this Playhead does not know ({name!a:.40}). "
            "A newer one may have written it, so upgrade."
        )
    if not {"id", "at"} <= fields.keys():
        raise ValueError("it has no id or no time")
    if "item" in fields:
        fields = {**fields, "item": _object(fields["item"])}
    entry: Entry = kind.model_validate(fields, strict=True)
    if not all(
        0 <= s <= layout.MAX_SECONDS for s in (entry.at, entry.delay if isinstance(entry, AttemptFailed) else 0)
    ):
        raise ValueError("a time is out of range")
    if isinstance(entry, ReplyEnded):
        _counted(entry.usage)
    return entry


def _generations(records: Sequence[layout.GenerationRecord]) -> list[Generation]:
    found: list[Generation] = []
    size = 0
    for number, record in enumerate(records, 1):
        with _at(f"model call {number}"):
            found.append(generation := _generation(record, found[-1] if found else None))
        request, setup = generation.request, generation.setup
        size += len(request.parts) + len(request.repairs) + len(setup.instructions) + len(setup.tools)
        if size > MAX_PARTS:
            raise ArchiveError(f"The file is too large to import: its requests have over {MAX_PARTS:,} parts in all.")
    return found


def _generation(record: layout.GenerationRecord, before: Generation | None) -> Generation:
    setup, request = (before.setup, before.request) if before else (Setup(), Request("", {}, ()))
    return Generation(
        id=record.id,
        previous=before.id if before else None,
        provider=record.provider,
        family=record.family,
        model=record.model,
        status=record.status,
        setup=Setup(
            steps.follow(setup.instructions, record.instructions, _instruction),
            steps.follow(setup.tools, record.tools, _tool),
            ModelSettings(**_object(record.settings)),
        ),
        request=Request(
            record.url,
            record.headers,
            steps.follow(request.parts, record.parts, _part),
            steps.follow(request.repairs, record.repairs, _repair),
        ),
        attempts=[Attempt(**{**dict(attempt), "body": _bytes(attempt.body)}) for attempt in record.attempts],
        output=[_object(item) for item in record.output],
        usage=_counted(record.usage),
        cut_off=record.cut_off,
    )


def _instruction(step: object) -> Instruction:
    return Instruction(**dict(layout.InstructionRecord.model_validate(step)))


def _tool(step: object) -> ToolSpec:
    record = layout.ToolRecord.model_validate(step)
    return ToolSpec(record.name, record.description, _object(record.parameters))


def _part(step: object) -> Part:
    record = layout.PartRecord.model_validate(step)
    if record.kind.startswith("@"):  # Stores keep their own notes among the parts, under such kinds.
        raise ValueError("a part's kind starts with @")
    return Part(_bytes(record), Origin(record.kind, record.ref))


def _repair(step: object) -> Repair:
    return Repair(**dict(layout.RepairRecord.model_validate(step)))


def _bytes(record: layout.Bytes) -> bytes:
    if record.text is not None and record.base64 is None:
        return record.text.encode()
    if record.base64 is not None and record.text is None:
        return base64.b64decode(record.base64, validate=True)
    raise ValueError("bytes must be given as either text or base64")


def _object(text: object) -> dict[str, Any]:
    if not isinstance(text, str) or not isinstance(value := json.loads(text), dict):
        raise ValueError("a string that should hold a JSON object does not")
    _json.to_text(value)  # What cannot be written again, for its depth, must not reach a store.
    return value


def _counted(usage: Usage) -> Usage:
    if not all(0 <= count < 2**53 for _, count in usage):
        raise ValueError("a token count is out of range")
    return usage
