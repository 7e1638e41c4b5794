"""CSV that a spreadsheet shows as it is, and never runs."""

import csv
import io
import re
from collections.abc import Iterable

from apps.common.text import printable

MEDIA_TYPE = "text/csv; charset=utf-8"
# Not only at the start: in many languages a spreadsheet splits on semicolons, and then ignores our quotes.
_FORMULA = re.compile('(^|[;\t\r\n])(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value
