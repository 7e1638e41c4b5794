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
