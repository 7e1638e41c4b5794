"""A tool pauses the run until a person answers. With a SQLiteStore, the program could exit in between."""

import asyncio

from playhead import Agent, Suspend, tool
from playhead.testing import ScriptedServer, calls, says


@tool
def ask(question: str) -> str:
    """Ask the customer a question."""
    raise Suspend(question)


async def main(agent: Agent) -> None:
    result = await agent.run("Book me a table.")
    while result.status == "paused":
        for call in result.suspended:
            answer = "Four."  # A real program would ask here.
            print(call.prompt, answer)
            await result.session.answer(call, answer)
        result = await agent.run(session=result.session)
    print(result.output)


with ScriptedServer() as server:
    server.script(calls("ask", question="For how many?"), says("Booked for four."))
    asyncio.run(main(Agent(model=server.model(), tools=[ask])))
