"""The text of a download. Servers often declare no encoding, or the wrong one."""

import codecs
from contextlib import suppress

from playhead.files import formats

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_AS_BROWSERS_DO = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_NOT_FOR_PAGES = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined", "utf-7"}


def decoded(data: bytes, charset: str | None, *, html: bool) -> str | None:
    """None for bytes that are not text."""
    from bs4.dammit import EncodingDetector

    labels = [] if data.startswith(_MARKS) else [charset, EncodingDetector.find_declared_encoding(data, is_html=html)]
    declared = [name for name in map(_codec, labels) if name]
    if b"\0" not in data:
        # Other encodings are next to never valid UTF-8 by chance, and UTF-16 has a NUL in every tag.
        declared = [name for name in declared if not name.startswith(("utf-16", "utf-32"))]
        if not data.isascii():
            with suppress(UnicodeError):
                return data.decode("utf-8-sig")
    for errors in ("strict", "replace"):
        for name in declared:
            with suppress(UnicodeError, LookupError):
                return data.decode(name, errors)
    found = formats.decode(data)
    return found[0] if found else None


def _codec(label: str | None) -> str | None:
    try:
        name = codecs.lookup(label or "").name
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_FOR_PAGES else _AS_BROWSERS_DO.get(name, name)
