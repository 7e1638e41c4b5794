"""Exports a session, then uses the file as a test: with no model, it notices a tool's changed description."""

import asyncio
import tempfile
from pathlib import Path

from playhead import Agent, tool
from playhead.archive import export_session
from playhead.testing import Recording, RecordingMismatch, ScriptedServer, calls, says


@tool(risk="read")
def stock(product: str) -> int:
    """How many of a product are in stock."""
    return {"sencha": 12}.get(product, 0)


async def main(file: Path) -> None:
    with ScriptedServer() as server:
        server.script(calls("stock", product="sencha"), says("There are 12."))
        agent = Agent(model=server.model(), tools=[stock])
        result = await agent.run("Is there any sencha left?")
    file.write_bytes(await export_session(result.session))

    recording = Recording.load(file)  # The server is gone by now.
    await recording.play(agent, run_tools=True)
    print("The agent still does what was recorded.\n")

    reworded = tool(stock.function, description="Count a product.")
    try:
        await recording.play(Agent(model=agent.model, tools=[reworded]))
    except RecordingMismatch as mismatch:
        print(mismatch)


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder, "sencha.playhead.json")))
