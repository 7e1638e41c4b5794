"""Tools that read the web."""

from playhead.tools.web.fetch import WebFetch
from playhead.tools.web.search import WebSearch

__all__ = ["WebFetch", "WebSearch"]
