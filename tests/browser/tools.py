import io
import json
import time
from pathlib import Path

from playhead import File, Result, Suspend, ToolContext, tool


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


@tool(risk="read", display="image")
def chart() -> Result:
    """Draw the sales."""
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (900, 320), "white")
    for month, sold in enumerate((90, 140, 120, 210, 260, 230)):
        ImageDraw.Draw(image).rectangle((40 + month * 140, 300 - sold, 140 + month * 140, 300), "teal")
    image.save(written := io.BytesIO(), "PNG")
    return Result("Sales by month.", files=[File.from_bytes(written.getvalue(), "sales.png")])
