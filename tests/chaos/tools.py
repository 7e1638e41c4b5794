import asyncio
import random
from pathlib import Path

from playhead import ToolContext, tool


@tool
async def write(key: str, context: ToolContext) -> str:
    """Has an effect, in the middle of a moment in which the process can die."""
    pause = random.Random(context.call).uniform(0.02, 0.25)
    await asyncio.sleep(pause)
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{context.session} {key} {context.call}\n")
    await asyncio.sleep(pause)
    return "Written."
