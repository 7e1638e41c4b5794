"""Splits a Google, NumPy or Sphinx docstring into a tool's description and those of its parameters."""

import re

import docstring_parser

_HEADING = r"(?:Args|Arguments|Params|(?:Other )?Parameters|Returns|Yields|Raises)"
_INDENTED = r"(?:\n+[ \t]+.*)*"
_SIGNATURE_SECTIONS = re.compile(
    rf"^{_HEADING}: *${_INDENTED}"
    rf"|^{_HEADING} *\n-{{3,}}.*(?:\n(?!.+\n-{{3,}}).*)*"
    rf"|^[:@](?:param|parameter|arg|argument|key|keyword|type|returns?|rtype|raises?)\b[^:\n]*:.*{_INDENTED}",
    re.MULTILINE,
)


def read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    try:
        notes = {param.arg_name: param.description for param in docstring_parser.parse(text).params}
    except (docstring_parser.ParseError, IndexError):
        return text, {}
    # The parser's own description ends at the first section, and would lose a warning that comes after it.
    return re.sub(r"\n{3,}", "\n\n", _SIGNATURE_SECTIONS.sub("", text)).strip(), notes
