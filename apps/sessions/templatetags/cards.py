import json
from datetime import UTC, datetime
from urllib.parse import urlsplit

from django import template

from apps.common.text import printable
from apps.sessions import cards, hooks
from playhead.entries import Decided

register = template.Library()
register.filter("drawn", cards.drawn)


@register.filter
def detail_template(decision: Decided) -> str:
    return hooks.decision_templates.get(decision.strategy, "")


@register.filter
def to_edit(arguments: str) -> str:
    """As JSON that comes back from a text box unchanged."""
    value = json.loads(arguments)
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return text if text == printable(text) else json.dumps(value, indent=2)


@register.filter
def gist(arguments: str) -> str:
    """The first line of the first argument, which is most often the command or the path. Else the JSON."""
    try:
        first = next(iter(json.loads(arguments).values()))
    except (ValueError, AttributeError, StopIteration, RecursionError):
        return arguments
    return first if isinstance(first, str) and "\n" not in first.strip() else arguments


@register.filter
def safe_link(link: str) -> str:
    """A tool chose it, so it may lead only to a page."""
    try:
        return link if link.isprintable() and urlsplit(link.strip()).scheme in ("http", "https", "") else ""
    except ValueError:
        return ""


@register.filter
def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
