"""A text file as the model sees it, with "\\n" for line ends, and the way back to the form that it was saved in."""

import codecs
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from playhead.errors import ToolError
from playhead.files import formats
from playhead.tools.sandbox.base import MIB
from playhead.tools.workspace import diffs

MAX_TEXT_BYTES = 20 * MIB
_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")  # UTF-16's mark is the start of UTF-32's.


@dataclass(frozen=True)
class Text:
    raw: str = ""
    encoding: str = "utf-8"
    mark: bytes = b""
    is_guess: bool = False

    @cached_property
    def content(self) -> str:
        return self.raw.replace("\r\n", "\n") if "\n" in self.raw else self.raw.replace("\r", "\n")

    @property
    def remark(self) -> str:
        return f"\n[The file is not UTF-8. Its encoding was guessed: {self.encoding}.]" if self.is_guess else ""

    def saved_with(self, content: str, path: str) -> bytes:
        try:
            return self.mark + self._with_line_ends(content).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{path} is saved as {self.encoding}, which has no {error.object[error.start]!r}. "
                "Write that character another way, or convert the file first."
            ) from None

    def _with_line_ends(self, content: str) -> str:
        if not self.raw:
            return content
        if "\n" not in self.raw:
            return content.replace("\n", "\r") if "\r" in self.raw else content
        before, plain = diffs.lines(self.raw), content.replace("\r\n", "\n")
        ends = Counter("\r\n" if line.endswith("\r\n") else "\n" for line in before if line.endswith("\n"))
        usual = ends.most_common(1)[0][0]
        after = [line.replace("\n", usual) for line in diffs.lines(plain)]
        if len(ends) > 1:  # Lines that stay keep their own.
            for old, new, count in diffs.common(diffs.lines(self.content), diffs.lines(plain)):
                after[new : new + count] = before[old : old + count]
        return "".join(after)


def decoded(data: bytes) -> Text | None:
    """None for what is not text, or could not be saved again as it is."""
    marked = next((name for name in _MARKED if data.startswith("\ufeff".encode(name))), None)
    # The first test spares a search the slow guessing for nearly every binary file.
    if (not marked and b"\0\0\0" in data[:8192]) or not (found := formats.decode(data)):
        return None
    guess = "" if marked else found[1] and codecs.lookup(found[1]).name
    encoding, mark = marked or guess or "utf-8", "\ufeff".encode(marked) if marked else b""
    try:
        raw = data.removeprefix(mark).decode(encoding)
        return Text(raw, encoding, mark, bool(guess)) if mark + raw.encode(encoding) == data else None
    except UnicodeError:
        return None


def required(data: bytes, path: str) -> Text:
    if text := decoded(data):
        return text
    raise ToolError(f"{path} is not text, or mixes encodings. Use a shell command on it instead.")
