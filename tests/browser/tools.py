import json
import time
from pathlib import Path

from playhead import Result, Suspend, ToolContext, tool


@tool(risk="read")
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@tool(risk="read")
def ask(question: str) -> str:
    """Ask the user."""
    raise Suspend(question)


@tool(risk="routine")
def explode(message: str) -> str:
    """Fail."""
    raise RuntimeError(message)


@tool
def refund(order: int) -> str:
    """It has the name of one of the demo's tools, and the demo must never call it."""
    raise RuntimeError("The demo reached a real tool.")


@tool(display="terminal")
def deploy(target: str, context: ToolContext, until: str = "") -> str:
    """Deploy. It works until a file of this name is there."""
    context.progress(f"\x1b[32mUploading\x1b[0m to {target}\n")
    while until and not Path(until).exists() and not context.stopped.is_set():
        time.sleep(0.02)
    return f"Uploading to {target}\nDeployed."


@tool(risk="read", display="table")
def stock() -> Result:
    """List the stock."""
    return Result("Two kinds.", shown=json.dumps([{"tea": "Sencha", "kg": 4}, {"tea": "<b>Assam</b>", "kg": 0}]))
