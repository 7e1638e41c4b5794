"""For `--tools`: what the scripted model calls."""

from playhead import tool


@tool(risk="read")
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
