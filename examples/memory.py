"""An agent remembers something of one person in their next session, and tells nobody else's model."""

import asyncio
import tempfile
from pathlib import Path

from playhead import Agent
from playhead.strategies.memory import Memory, SQLiteNotes
from playhead.testing import ScriptedServer, calls, says


async def main(server: ScriptedServer, file: Path) -> None:
    memory = Memory(SQLiteNotes(file), person=lambda context: context["user"])
    agent = Agent(model=server.model(), strategies=[memory])

    server.script(calls("remember_personal", text="Is allergic to walnuts."), says("I will remember that."))
    await agent.run("I am allergic to walnuts.", context={"user": "first"})

    server.respond = lambda request: says("Lemon cake." if "walnuts" in request.text else "Walnut cake.")
    for user in ("first", "second"):
        result = await agent.run("What shall I bake?", context={"user": user})
        print(f"{user}: {result.output}")


with ScriptedServer() as server, tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(server, Path(folder, "notes.db")))
