"""What a note is, where it lies, and what is asked of a store."""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, Protocol, TypeAlias, get_args

from playhead.errors import ConfigError, ToolError

Scope: TypeAlias = Literal["session", "personal", "team"]
Kind: TypeAlias = Literal["fact", "insight", "decision"]
MAX_TEXT, MAX_SOURCE, MAX_NOTES = 1000, 200, 200
_JOINERS = "\u200c\u200d"  # Some scripts need them.


@dataclass(frozen=True)
class Place:
    """Make one with the method for its scope."""

    scope: Scope
    owner: str = ""
    """The session's id, or the person."""
    agent: str = ""

    @classmethod
    def session(cls, id: str) -> "Place":
        return cls("session", id)

    @classmethod
    def personal(cls, person: str, agent: str) -> "Place":
        return cls("personal", person, agent)

    @classmethod
    def team(cls) -> "Place":
        return cls("team")


@dataclass(frozen=True, kw_only=True)
class Note:
    id: str
    """Short, since a model has to copy it. It is unique in its place."""
    text: str
    kind: Kind = "fact"
    source: str = ""
    expires_at: float | None = None
    """Seconds since the epoch."""
    created_at: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", tidy(self.text))
        object.__setattr__(self, "source", tidy(self.source))
        if self.kind not in get_args(Kind):
            raise ConfigError(f"A note's kind is one of: {', '.join(get_args(Kind))}.")
        if not 0 < len(self.text) <= MAX_TEXT or len(self.source) > MAX_SOURCE:
            raise ConfigError(f"A note has 1 to {MAX_TEXT} characters, and its source up to {MAX_SOURCE}.")

    @property
    def is_current(self) -> bool:
        return self.expires_at is None or self.expires_at > time.time()

    def __str__(self) -> str:
        until = f", until {datetime.fromtimestamp(self.expires_at, UTC):%Y-%m-%d}" if self.expires_at else ""
        return f"- [{self.id}] {self.kind}, from {self.source or 'an unknown source'}{until}: {self.text}"


class NoteStore(Protocol):
    """Any write may be made twice, after a crash."""

    async def notes(self, place: Place) -> Sequence[Note]:
        """Oldest first. Those that have expired may be among them."""

    async def add(self, place: Place, note: Note) -> None:
        """Does nothing if the place has a note of that id. Raises a `ToolError` if it is full."""

    async def remove(self, place: Place, id: str) -> None: ...

    async def keep_private(self, person: str, session: str, texts: Mapping[str, str]) -> None:
        """By key, what a session's stand-ins stand for. They never change, and can go when the session does."""

    async def private(self, person: str, keys: Collection[str]) -> Mapping[str, str]:
        """Those of these that were kept for this person, in any session."""


def tidy(text: str) -> str:
    """One line with nothing invisible, so that a note is what its approver saw, and cannot pass for two."""
    return " ".join("".join(c for c in text if c.isprintable() or c.isspace() or c in _JOINERS).split())


def full(limit: int = MAX_NOTES) -> ToolError:
    return ToolError(f"this memory is full, at {limit} notes. Forget one that is out of date first.")


def newest(notes: Sequence[Note], characters: int) -> list[Note]:
    """As many as fit, oldest first."""
    kept = []
    for note in reversed(notes):
        if (characters := characters - len(str(note)) - 1) < 0:
            break
        kept.append(note)
    return kept[::-1]


def matching(notes: Iterable[Note], query: str) -> list[Note]:
    """Those with most of the query's words first, and then the newest. An empty query matches all."""
    words = set(re.findall(r"\w+", query.casefold())[:20])
    scored = [(sum(word in str(note).casefold() for word in words), note) for note in notes]
    return [note for score, note in sorted(scored, key=lambda each: each[0])[::-1] if score or not words]
