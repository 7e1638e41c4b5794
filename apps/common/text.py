"""Models and tools produce text that UTF-8 cannot encode, or that databases refuse."""

import re

_UNPRINTABLE = re.compile("[\x00\ud800-\udfff]")


def printable(text: str) -> str:
    """For pages, titles and search columns. The entry itself keeps the original."""
    return _UNPRINTABLE.sub("\ufffd", text)


def as_typed(text: str) -> str:
    """What comes back from a text box that was filled with this text. Browsers rewrite line ends."""
    return re.sub("\r\n?", "\n", printable(text))


def one_line(text: str, limit: int) -> str:
    line = " ".join(printable(text[: limit * 10]).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def searchable(text: str) -> str:
    """Folded here, since SQLite ignores case only in ASCII."""
    return printable(text).casefold()
