"""A request after encoding: byte segments that each know their origin. Joined, they are the HTTP body."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Origin(NamedTuple):
    kind: str
    """ "model", "instructions", "tool", "entry", "settings", or "syntax" for the JSON between them."""
    ref: str = ""
    """Which one: the instruction's source, the tool's name or the entry's id."""


SYNTAX = Origin("syntax")


@dataclass(frozen=True)
class Part:
    data: bytes
    origin: Origin = SYNTAX

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:32]


class Repair(NamedTuple):
    """Something that was dropped or rewritten so that the provider takes the request. The transcript keeps it."""

    action: str
    entry: str
    reason: str


@dataclass(frozen=True, slots=True)
class Request:
    url: str
    headers: dict[str, str]
    """As sent, except that credentials are masked, here and in the URL."""
    parts: tuple[Part, ...]
    repairs: tuple[Repair, ...] = ()

    @property
    def body(self) -> bytes:
        return b"".join([part.data for part in self.parts])
