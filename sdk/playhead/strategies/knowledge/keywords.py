"""BM25, for any script. A passage's terms are one string, which takes little room and is counted in at C speed."""

import math
import re
import unicodedata
from collections.abc import Sequence

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
_MAX_TERMS = 32
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HUMPED = re.compile(r"\b[A-Za-z0-9]*[a-z][A-Z][A-Za-z0-9]*")
_HUMP = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
# Latin and Greek accents, Hebrew and Arabic vowel points, and invisible characters inside a word.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u00ad\u200c\u200d\u2060]")
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, in which spaces do not tell where a word ends.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+"
)


class _Spacing(dict[int, int]):
    """Turns all but letters, numbers and marks into spaces. A pattern's \\w would cut Hindi words at each vowel."""

    def __missing__(self, code: int) -> int:
        return self.setdefault(code, code if unicodedata.category(chr(code))[0] in "LNM" else ord(" "))


_SPACING = _Spacing()


def words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text))).replace("ı", "i")
    text = _COLOUR.sub("", text).translate(_SPACING)
    text = " ".join([text, *_HUMP.findall(" ".join(_HUMPED.findall(text)))]).casefold()
    if not text.isascii():
        text = _UNSPACED.sub(_pairs, text)
    return [_singular(word) if word[-1] == "s" else word for word in text.split()]


def _pairs(run: re.Match[str]) -> str:
    """And each Han character, since one can be a word."""
    text = run[0]
    singles = [each for each in text if "\u3400" <= each <= "\u9fff" or len(text) == 1]
    return f" {' '.join([*(text[at : at + 2] for at in range(len(text) - 1)), *singles])} "


def _singular(word: str) -> str:
    if len(word) < 4 or word.endswith(("ss", "us")):
        return word
    return word[:-3] + "y" if word.endswith("ies") and len(word) > 4 else word[:-1]


def terms(text: str) -> str:
    return f" {'  '.join(words(text))} "


def scores(query: str, passages: Sequence[str]) -> list[float]:
    """From 0 to 1: a share of the most that the query could score, so that a match of common words alone is low."""
    wanted = sorted(dict.fromkeys(words(query)), key=len, reverse=True)[:_MAX_TERMS]
    usual = sum(map(len, passages)) / (len(passages) or 1)
    found, most = [0.0] * len(passages), 0.0
    for word in wanted:
        term = f" {word} "
        counts = [(at, count) for at, passage in enumerate(passages) if (count := passage.count(term))]
        having = len(counts) or 1
        most += (rarity := math.log(1 + (max(len(passages) - having, 0) + 0.5) / (having + 0.5)))
        for at, count in counts:
            length = 1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * len(passages[at]) / usual
            found[at] += rarity * count / (count + _SATURATION * length)
    return [score / most for score in found] if most else found
