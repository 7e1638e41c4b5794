"""For APIs that take a conversation as alternating turns, each a role with a list of pieces."""

import json
import re
from typing import Any

_OPENING = re.compile(r'(?:\]\},)?\{"role":"(\w+)","\w+":\[|,')


def glue(before: str, after: str, pieces: str) -> bytes:
    """Slots are roles. All that a role says in a row goes into one turn, so results stay together and come first."""
    if before == after:
        return b"," if after else b""
    opening = f'{"," if before else ""}{{"role":"{after}","{pieces}":[' if after else ""
    return (("]}" if before else "") + opening).encode()


def unglued(data: str) -> tuple[str | None, dict[str, Any]]:
    """The role that a part opens, if it opens one, and its piece."""
    if not (opening := _OPENING.match(data)):
        raise ValueError("This is no part of a turn.")
    return opening[1], dict(json.loads(data[opening.end() :]))
