"""How a database keeps generations: every request byte for byte, in space that grows with the conversation.

Each request repeats the one before it, so stored whole they would grow with the square of the turns. Here a
*segment* (the bytes of one part) is stored once under its digest, and a request is a *manifest*: a JSON list
whose steps are `[start, count]`, to copy that stretch of the base request's parts, or `[digest, kind, ref]`,
to add one part. The base is the generation before it on the branch.
"""

import json
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias, TypeVar

from playhead import _json
from playhead.entries import EntryId, Failure
from playhead.errors import StoreError
from playhead.files import File, FileReader
from playhead.generation import Attempt, Generation
from playhead.prompt import Instruction, Setup, ToolSpec
from playhead.request import Origin, Part, Repair, Request
from playhead.settings import ModelSettings
from playhead.usage import Usage

T = TypeVar("T")
PartRef: TypeAlias = tuple[str, str, str]
"""A part's digest, and its origin's kind and ref."""
_REMEMBERED = 32
_SETUP, _REPAIRS, _FILES = "@setup", "@repair", "@files"


@dataclass(frozen=True, slots=True)
class PackedRequest:
    """What a generation is first saved with. It never changes."""

    base: EntryId | None
    manifest: str
    segments: dict[str, bytes]
    """Those that the manifest adds. The store may have some of them already."""


class Packer:
    """Packs requests against their bases. It remembers the latest, so that a live run reads nothing back."""

    def __init__(self, manifests: Callable[[EntryId], Sequence[str]]) -> None:
        """`manifests` gives those of a stored generation and all its bases, oldest first."""
        self._manifests = manifests
        self._recent: dict[EntryId, list[PartRef]] = {}
        self._lock = threading.Lock()

    def pack(self, generation: Generation) -> PackedRequest:
        base = generation.previous
        before = (self._recall(base) or expand(self._manifests(base))) if base else []
        positions = {ref: position for position, ref in enumerate(before)}
        refs: list[PartRef] = []
        steps: list[list[Any]] = []
        segments = {}
        for part in _all_parts(generation):
            refs.append(ref := (part.digest, *part.origin))
            if (position := positions.get(ref)) is None:
                steps.append(list(ref))
                segments[part.digest] = part.data
            elif steps and len(steps[-1]) == 2 and sum(steps[-1]) == position:
                steps[-1][1] += 1
            else:
                steps.append([position, 1])
        self._remember(generation.id, refs)
        return PackedRequest(base if before else None, _json.to_text(steps), segments)

    def _recall(self, generation: EntryId) -> list[PartRef]:
        with self._lock:
            return self._recent.pop(generation, [])

    def _remember(self, generation: EntryId, refs: list[PartRef]) -> None:
        with self._lock:
            self._recent[generation] = refs
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]


def _all_parts(generation: Generation) -> list[Part]:
    """The request's parts, then its setup and repairs, which repeat from turn to turn in the same way."""
    setup, request = generation.setup, generation.request
    sent: list[Part] = []
    for part in request.parts:
        sent.append(part)
        if part.files:
            sent.append(_side_part(_FILES, part.origin.ref, [file.model_dump() for file in part.files]))
    return [
        *sent,
        *(_side_part(_SETUP, "instruction", [part.text, part.source]) for part in setup.instructions),
        *(_side_part(_SETUP, "tool", [spec.name, spec.description, spec.parameters]) for spec in setup.tools),
        _side_part(_SETUP, "settings", setup.settings.redacted().model_dump(exclude_defaults=True)),
        *(_side_part(_REPAIRS, "", list(repair)) for repair in request.repairs),
    ]


def _side_part(kind: str, ref: str, value: object) -> Part:
    return Part(_json.to_text(value).encode(), Origin(kind, ref))


def expand(manifests: Iterable[str]) -> list[PartRef]:
    """The parts of the last manifest, given it and its bases, oldest first."""
    refs: list[PartRef] = []
    for manifest in manifests:
        refs = _follow(refs, manifest, lambda ref: ref)
    return refs


def added_repairs(manifest: str) -> list[str]:
    """The digests of the repairs that a request has and its base does not."""
    return [step[0] for step in json.loads(manifest) if step[1] == _REPAIRS]


def _follow(before: list[T], manifest: str, new: Callable[[PartRef], T]) -> list[T]:
    after: list[T] = []
    for step in json.loads(manifest):
        if len(step) == 2:
            after += before[step[0] : step[0] + step[1]]
        else:
            after.append(new((step[0], step[1], step[2])))
    return after


def pack_record(generation: Generation) -> bytes:
    """All of a generation that changes as its call goes on: a line of JSON, then each response, compressed."""
    record = {
        "provider": generation.provider,
        "family": generation.family,
        "model": generation.model,
        "url": generation.request.url,
        "headers": generation.request.headers,
        "previous": generation.previous,
        "status": generation.status,
        "output": generation.output,
        "usage": generation.usage.model_dump(),
        "cut_off": generation.cut_off,
        "attempts": [
            {**asdict(attempt), "body": len(attempt.body), "error": attempt.error and attempt.error.model_dump()}
            for attempt in generation.attempts
        ],
    }
    return zlib.compress(b"".join([_json.to_text(record).encode(), b"\n", *(a.body for a in generation.attempts)]))


def unpack(
    id: EntryId,
    record: bytes,
    manifests: Iterable[str],
    segments: Callable[[Collection[str]], Mapping[str, bytes]],
    read_file: FileReader | None = None,
) -> Generation:
    """Rebuild a generation. With no manifests it has no parts, repairs or setup, and is quick to read."""
    try:
        refs = expand(manifests)
        data = segments({digest for digest, _, _ in refs})
        parts = [Part(data[digest], Origin(*at)) for digest, *at in refs]
        return _generation(id, zlib.decompress(record), parts, read_file)
    except (LookupError, TypeError, ValueError, zlib.error) as error:
        raise _damaged(id, error) from error


def unpack_branch(
    rows: Iterable[tuple[EntryId, EntryId | None, str, bytes]], segments: Mapping[str, bytes], read_file: FileReader
) -> list[Generation]:
    """Rebuild all of a branch's generations from each one's id, base, manifest and record, oldest first.

    Each manifest is read once and the requests share their parts, where `unpack` would start over for each.
    """
    found = []
    parts: dict[EntryId | None, list[Part]] = {None: []}
    for id, base, manifest, record in rows:
        try:
            parts[id] = _follow(parts[base], manifest, lambda ref: Part(segments[ref[0]], Origin(*ref[1:])))
            found.append(_generation(id, zlib.decompress(record), parts[id], read_file))
        except (LookupError, TypeError, ValueError, zlib.error) as error:
            raise _damaged(id, error) from error
    return found


def _damaged(id: EntryId, error: Exception) -> StoreError:
    return StoreError(f"The stored generation {id} is damaged: {type(error).__name__}: {error}")


def _generation(id: EntryId, record: bytes, parts: list[Part], read_file: FileReader | None) -> Generation:
    line, _, bodies = record.partition(b"\n")
    fields = json.loads(line)
    attempts = []
    for attempt in fields.pop("attempts"):
        body, bodies = bodies[: attempt["body"]], bodies[attempt["body"] :]
        attempts.append(Attempt(**{**attempt, "body": body, "error": attempt["error"] and Failure(**attempt["error"])}))

    def side(kind: str, ref: str) -> list[Any]:
        return [json.loads(part.data) for part in parts if part.origin == (kind, ref)]

    setup = Setup(
        tuple(Instruction(*value) for value in side(_SETUP, "instruction")),
        tuple(ToolSpec(*value) for value in side(_SETUP, "tool")),
        ModelSettings(**next(iter(side(_SETUP, "settings")), {})),
    )
    sent: list[Part] = []
    for part in parts:
        if part.origin.kind == _FILES:
            files = tuple(File.model_validate(file, context=read_file) for file in json.loads(part.data))
            sent[-1] = replace(sent[-1], files=files)
        elif part.origin.kind not in (_SETUP, _REPAIRS):
            sent.append(part)
    repairs = tuple(Repair(*value) for value in side(_REPAIRS, ""))
    request = Request(fields.pop("url"), fields.pop("headers"), tuple(sent), repairs)
    usage = Usage(**fields.pop("usage"))
    return Generation(id=id, setup=setup, request=request, attempts=attempts, usage=usage, **fields)
