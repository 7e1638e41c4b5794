"""Reads a patch as models write them: a unified diff with slips, or the "*** Begin Patch" format."""

import codecs
import re
from dataclasses import dataclass, field

from playhead.errors import ToolError
from playhead.tools.workspace.hunks import Hunk

_SECTION = re.compile(r"\*\*\* (Add|Update|Delete) File:(.+)", re.IGNORECASE)
_RANGES = re.compile(r"@@+ *-(\d{1,9})(?:,\d+)? +\+\d+(?:,\d+)? *(?:@@+(.*))?")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CLOSING = re.compile(r"(```+|EOF|PATCH|\*\*\* End Patch)\s*")
_FORM = "Start each file with the lines '--- a/path' and '+++ b/path', and each hunk with '@@'."


@dataclass
class FilePatch:
    old: str | None
    """None for a file that is created."""
    new: str | None
    """None for one that is deleted."""
    hunks: list[Hunk] = field(default_factory=list)
    mode: int | None = None
    copies: bool = False


def parse(patch: str) -> list[FilePatch]:
    lines = patch.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n").split("\n")
    parts = _sections(lines) if any(map(_SECTION.match, lines)) else _Unified(_unwrapped(lines)).parts
    if not parts:
        raise ToolError(f"the patch names no file. {_FORM}")
    for part in parts:
        part.hunks = [hunk for hunk in part.hunks if any(sign != " " for sign, _ in hunk.lines)]
        if part.old == part.new and not (part.hunks or part.mode):
            raise ToolError(f"the patch changes no line of {part.old}. Mark lines with - and +, after a line '@@'.")
    return parts


def _unwrapped(lines: list[str]) -> list[str]:
    """Without what follows a code fence, a here-document or a mail's signature line."""
    starts = [number for number, line in enumerate(lines) if line.startswith(("@@", "diff --git "))]
    for number in range(starts[-1] if starts else 0, len(lines)):
        is_signature = lines[number] == "-- " and lines[number + 1 :][:1] and lines[number + 1][:1].isdigit()
        goes_on = any(line.startswith("+") for line in lines[number + 1 : number + 4])
        if (_CLOSING.fullmatch(lines[number]) and not goes_on) or is_signature:
            return lines[:number]
    return lines


def _sections(lines: list[str]) -> list[FilePatch]:
    parts: list[FilePatch] = []
    is_open = False
    for line in lines if any(line.startswith("*** End Patch") for line in lines) else _unwrapped(lines):
        if section := _SECTION.match(line):
            action, path, is_open = section[1].lower(), section[2].strip(), True
            parts.append(FilePatch(None if action == "add" else path, None if action == "delete" else path))
        elif not is_open or line.startswith("*** End Patch"):
            is_open = False
        elif line.startswith("*** Move to:"):
            parts[-1].new = line.partition(":")[2].strip()
        elif line.startswith("*** End of File"):
            _last_hunk(parts[-1]).at_end = True
        elif parts[-1].hunks or not line.startswith(("--- a/", "+++ b/", "--- /dev/null")):
            _take(parts[-1], line)
    return parts


class _Unified:
    def __init__(self, lines: list[str]) -> None:
        self.parts: list[FilePatch] = []
        self._announced = False
        """A "diff --git" line has begun the last part, and its "---" and "+++" lines may follow."""
        number = 0
        while number < len(lines):
            number += self._read(lines[number], *[*lines[number + 1 : number + 3], "", ""][:2])

    def _read(self, line: str, second: str, third: str) -> int:
        """Returns how many lines it has used."""
        in_hunk = bool(self.parts and self.parts[-1].hunks)
        # In a hunk, the same two lines could be a comment in SQL that is removed and another line that is added.
        if line.startswith("--- ") and second.startswith("+++ ") and (third.startswith("@@") or not in_hunk):
            if not self._announced:
                self.parts.append(FilePatch(None, None))
            self.parts[-1].old, self.parts[-1].new = _paths(line[4:], second[4:], renames=self._announced)
            self._announced = False
            return 2
        if line.startswith("diff --git "):
            self.parts.append(FilePatch(*_paths(*_announced_paths(line[11:]), renames=True)))
            self._announced = True
        elif self._announced and not line.startswith("@@"):
            _extended_header(self.parts[-1], line)
        elif self.parts and not line.startswith(("diff -", "Index: ", "=" * 60, "Only in ", "```diff")):
            self._announced = False
            _take(self.parts[-1], line)
        return 1


def _extended_header(part: FilePatch, line: str) -> None:
    if line.startswith(("GIT binary patch", "Binary files ")) and part.new:
        raise ToolError(f"{part.new} is binary, and a patch changes only text.")
    if mode := re.fullmatch(r"new (file )?mode (\d{3})([0-7]{3})", line):
        if mode[2] != "100":
            raise ToolError(f"{part.new} is a link or a submodule, and a patch changes only text.")
        part.old, part.mode = None if mode[1] else part.old, int(mode[3], 8)
    elif line.startswith("deleted file mode"):
        part.new = None
    elif moved := re.fullmatch(r"(rename|copy) (from|to) (.+)", line):
        part.copies = moved[1] == "copy"
        part.old, part.new = (_name(moved[3]), part.new) if moved[2] == "from" else (part.old, _name(moved[3]))


def _take(part: FilePatch, line: str) -> None:
    """One line of a file's hunks."""
    if line.startswith("@@"):
        if not part.hunks or part.hunks[-1].lines:
            part.hunks.append(Hunk())
        ranges = _RANGES.match(line)
        part.hunks[-1].start = int(ranges[1]) if ranges else None
        if (anchor := ((ranges[2] or "") if ranges else line).strip("@ \t")).strip("."):
            part.hunks[-1].anchors.append(anchor)
        return
    hunk = _last_hunk(part)
    if line.startswith("\\ No newline"):
        hunk.at_end, hunk.last_newline = True, bool(hunk.lines) and hunk.lines[-1][0] == "-"
    elif part.old is None:
        _take_new(hunk, line)
    else:  # Models drop the space before a context line, above all a blank one.
        hunk.lines.append((line[0], line[1:]) if line[:1] in (" ", "-", "+") else (" ", line))


def _take_new(hunk: Hunk, line: str) -> None:
    """In a new file every line is added, also without its sign. A bare blank one counts once more text follows."""
    if not line:
        hunk.gap += 1
        return
    hunk.lines += [("+", "")] * hunk.gap + [("+", line.removeprefix("+"))]
    hunk.gap = 0


def _last_hunk(part: FilePatch) -> Hunk:
    if not part.hunks:
        part.hunks.append(Hunk())
    return part.hunks[-1]


def _announced_paths(both: str) -> tuple[str, str]:
    if found := re.fullmatch(rf"({_QUOTED}|a/.+?) ({_QUOTED}|b/.+)", both[:10_000]):
        return found[1], found[2]
    return both[: len(both) // 2], both[len(both) // 2 + 1 :]


def _paths(first: str, second: str, *, renames: bool) -> tuple[str | None, str | None]:
    old, new = (
        None if name in ("/dev/null", "a/dev/null", "b/dev/null") else name for name in map(_name, (first, second))
    )
    if not (old or new):
        raise ToolError(f"a part of the patch names no file. {_FORM}")
    if (old is None or old.startswith("a/")) and (new is None or new.startswith("b/")):
        return old and old[2:], new and new[2:]
    is_backup = old and new and not renames and old.removeprefix(new) in (".orig", ".old", ".bak", "~")
    return new if is_backup else old, new


def _name(written: str) -> str:
    """Without a timestamp, or the quotes and octal escapes that git gives to an unusual name."""
    name = written.partition("\t")[0].strip()
    if not re.fullmatch(_QUOTED, name):
        return name
    try:
        return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="surrogateescape")
    except UnicodeError:
        raise ToolError(f"the name {name} has a broken escape. Write it without quotes.") from None
