"""Turns what a tool returned into what is stored and what the model is given."""

import json

from pydantic_core import to_jsonable_python

from playhead.entries import CallAnswered, EntryId, Outcome

MAX_SENT_BYTES = 64 * 1024
MAX_KEPT_BYTES = 8 * 1024 * 1024


def to_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "Done."
    try:
        return json.dumps(value, ensure_ascii=False, default=lambda inner: to_jsonable_python(inner, fallback=str))
    except (TypeError, ValueError):
        return repr(value)  # The tool has done its work, so an odd result must not look like a failure.


def result_entry(
    call: EntryId, text: str, *, outcome: Outcome = "ok", by_person: bool = False, traceback: str | None = None
) -> CallAnswered:
    sent = _shorten(text, MAX_SENT_BYTES)
    return CallAnswered(
        call=call,
        output=sent,
        outcome=outcome,
        by_person=by_person,
        full_output=None if sent is text else _shorten(text, MAX_KEPT_BYTES),
        traceback=traceback and _shorten(traceback, MAX_SENT_BYTES),
    )


def _shorten(text: str, limit: int) -> str:
    """Keep the head and the tail, where commands put what they did and how it ended."""
    data = text.encode(errors="surrogatepass")
    if len(data) <= limit:
        return text
    half = (limit - 128) // 2  # The rest is room for the note.
    head, tail = _character_start(data, half), _character_start(data, len(data) - half)
    note = f"\n\n[{tail - head:,} of {len(data):,} bytes left out here. Ask for less at a time to see them.]\n\n"
    return (data[:head] + note.encode() + data[tail:]).decode(errors="surrogatepass")


def _character_start(data: bytes, position: int) -> int:
    while data[position] & 0xC0 == 0x80:
        position -= 1
    return position
