"""Finds where each hunk of a patch belongs. Its lines decide, since models miscount."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

from playhead.errors import ToolError

_PLAIN = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")
_LIKENESSES: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    lambda line: unicodedata.normalize("NFKC", line.translate(_PLAIN)).rstrip(),
    str.strip,
)
"""From the strictest. A looser one is tried only where those before it find nothing."""


@dataclass
class Hunk:
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each is a sign (space, - or +) and a text."""
    start: int | None = None
    """The line that it claims to start at, from 1."""
    anchors: list[str] = field(default_factory=list)
    """Lines that come before it, such as the head of its function."""
    at_end: bool = False
    last_newline: bool | None = None
    """Whether the file is to end in one, if the hunk says."""
    gap: int = 0
    """Blank lines that were read, and may only be the space before the next file."""

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


def applied(hunks: list[Hunk], content: str, path: str) -> str:
    lines = content.removesuffix("\n").split("\n") if content else []
    placed: list[tuple[int, Hunk]] = []
    cursor = 0
    for number, hunk in enumerate(hunks, 1):
        position = _position(hunk, lines, cursor, f"hunk {number} of {path}")
        placed.append((position, hunk))
        cursor = position + len(hunk.old)
    result = _joined(sorted(placed, key=lambda pair: pair[0]), lines, path)
    said = [hunk.last_newline for hunk in hunks if hunk.last_newline is not None]
    ends_in_newline = said[-1] if said else content.endswith("\n") or not content
    return "\n".join(result) + "\n" * bool(result and ends_in_newline)


def _joined(placed: list[tuple[int, Hunk]], lines: list[str], path: str) -> list[str]:
    result: list[str] = []
    done = 0
    for position, hunk in placed:
        for sign, text in hunk.lines:
            if sign != " ":  # Context comes from the file, so hunks may share it.
                if position < done:
                    raise ToolError(f"two hunks change line {position + 1} of {path}. Merge them into one.")
                result += [*lines[done:position], *([text] if sign == "+" else [])]
                done = position + (sign == "-")
            position += sign != "+"
    return result + lines[done:]


def _position(hunk: Hunk, lines: list[str], cursor: int, name: str) -> int:
    anchored = _after_anchors(hunk, lines, cursor)
    if not hunk.old:
        return (
            min(hunk.start, len(lines)) if hunk.start is not None else len(lines) if anchored is None else anchored + 1
        )
    places = _places(hunk.old, lines)
    while not places and hunk.lines[-1] == (" ", "") and len(hunk.old) > 1:  # It was only a gap before the next part.
        hunk.lines.pop()
        places = _places(hunk.old, lines)
    if not places:
        raise ToolError(f"{name} does not fit. {_mismatch(hunk.old, lines)} Read the file again, and copy its lines.")
    if len(places) == 1 or hunk.at_end:
        return places[-1]
    start, earliest = hunk.start, cursor if anchored is None else anchored
    later = [place for place in places if place >= earliest]
    if start and start - 1 in places:
        return start - 1
    if later and (len(later) == 1 or anchored is not None or (cursor and start is None)):
        return later[0]
    numbers = ", ".join(str(place + 1) for place in places[:10])
    raise ToolError(f"{name} fits at lines {numbers}. Add more context lines, or give its exact line number.")


def _after_anchors(hunk: Hunk, lines: list[str], cursor: int) -> int | None:
    """The line of the last anchor that is found. Git cuts a long one short."""
    found = None
    for anchor in hunk.anchors:
        matches = [number for number, line in enumerate(lines) if line.strip().startswith(anchor)]
        found = next((number for number in matches if number >= (found or cursor)), found)
    return found


def _places(wanted: list[str], lines: list[str]) -> list[int]:
    for like in _LIKENESSES:
        needle, stack = list(map(like, wanted)), list(map(like, lines))
        if found := [n for n, line in enumerate(stack) if line == needle[0] and stack[n : n + len(needle)] == needle]:
            return found
    return []


def _mismatch(wanted: list[str], lines: list[str]) -> str:
    present = {line.strip() for line in lines}
    if absent := next((line for line in wanted if line.strip() not in present), None):
        return f"The file has no line {absent[:200]!r}."
    return f"The file has its lines, from {wanted[0][:200]!r} on, but not one after the other."
