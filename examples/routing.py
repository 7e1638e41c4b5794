"""A small model sends each message to a route, the default answers when it is down, and one session has its own way."""

import asyncio

from playhead import Agent, Session
from playhead.entries import Decided
from playhead.strategies.personas import Persona, Personas
from playhead.strategies.routing import Override, Route, Routing
from playhead.testing import ScriptedServer, fails, says


async def ask(agent: Agent, question: str, session: Session) -> None:
    async with agent.stream(question, session=session) as stream:
        async for event in stream:
            if isinstance(event, Decided):
                print(f"{event.strategy}: {event.text}")
        result = await stream.result()
    print(f"[{(await session.generations())[-1].model}] {result.output}")


with ScriptedServer() as server:
    overrides: dict[str, Override] = {}
    hard = Route("hard", "Proofs, and anything with many steps.", model=server.model("large"))
    routing = Routing([hard], model=server.model("tiny"), overrides=overrides)
    personas = Personas([Persona("terse", "Answer in five words at most.")], overrides=overrides)
    agent = Agent(model=server.model("medium"), strategies=[routing, personas])

    server.script(fails(401, "The key has expired."), says("Hello!"))
    asyncio.run(ask(agent, "Hi", Session()))

    server.script(
        says('{"choice": "hard", "confidence": 0.9, "reason": "a proof"}'), says("Suppose that it is rational.")
    )
    asyncio.run(ask(agent, "Prove that the root of 2 is irrational.", Session()))

    mine = Session()
    overrides[mine.id] = Override(route="hard", persona="terse")
    server.script(says("Hi."))
    asyncio.run(ask(agent, "Hi", mine))
