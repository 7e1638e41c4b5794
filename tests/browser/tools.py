from playhead import Suspend, tool


@tool(risk="read")
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@tool
def ask(question: str) -> str:
    """Ask the user."""
    raise Suspend(question)


@tool
def explode(message: str) -> str:
    """Fail."""
    raise RuntimeError(message)


@tool
def refund(order: int) -> str:
    """It has the name of one of the demo's tools, and the demo must never call it."""
    raise RuntimeError("The demo reached a real tool.")
