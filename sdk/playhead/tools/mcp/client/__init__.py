"""All that imports the `mcp` package."""

from playhead.tools.mcp.client.connection import Wire
from playhead.tools.mcp.client.link import Link

__all__ = ["Link", "Wire"]
