"""Keeps a conversation in a file, forks it, and shows what the model saw on each side."""

import asyncio
import tempfile
from pathlib import Path

from playhead import Agent, Session, SQLiteStore
from playhead.testing import ScriptedServer, says


async def main(agent: Agent, file: Path) -> None:
    with SQLiteStore(file) as store:
        await agent.run("I have a free weekend.", session=Session(store, "trip"))

    with SQLiteStore(file) as store:
        trip = Session(store, "trip")
        fork = await trip.fork(id="trip-by-sea")
        for session, wish in ((trip, "Mountains."), (fork, "The sea.")):
            result = await agent.run(wish, session=session)
            generation = (await session.generations())[-1]
            print(f"{session.id}: {result.output}\n  sent: {generation.request.body.decode()}")


with ScriptedServer() as server, tempfile.TemporaryDirectory() as folder:
    server.script(says("Where would you like to go?"), says("Try the Dolomites."), says("Try Brittany."))
    asyncio.run(main(Agent(model=server.model()), Path(folder, "sessions.db")))
