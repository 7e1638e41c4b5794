"""A bandit picks one of two instructions for each session, learns from the ratings, and follows when tastes change."""

import asyncio

from playhead import Agent, Session
from playhead.strategies.learning import Bandit
from playhead.strategies.variants import Variants
from playhead.testing import ScriptedServer, says

TEXTS = {"brief": "Answer in one line.", "thorough": "Explain every step."}
REPLIES = {"brief": "Friday.", "thorough": "It was packed today, leaves tomorrow, and arrives on Friday."}


async def serve(agent: Agent, bandit: Bandit, liked: str) -> None:
    for _ in range(25):
        session = Session()
        result = await agent.run("When does my order arrive?", session=session)
        bandit.credit(await session.entries(), good=result.output == REPLIES[liked])
    chances = bandit.chances("variant", list(TEXTS))
    print(f"Customers like it {liked}: now {max(chances, key=chances.__getitem__)} leads")


async def main(server: ScriptedServer) -> None:
    bandit = Bandit(discount=0.85, seed=1)  # It forgets faster than by default, to keep this short.
    agent = Agent(model=server.model(), strategies=[Variants(TEXTS, bandit)])
    async with agent.model:
        await serve(agent, bandit, liked="brief")
        await serve(agent, bandit, liked="thorough")


with ScriptedServer() as server:
    server.respond = lambda request: says(REPLIES["brief" if TEXTS["brief"] in request.text else "thorough"])
    asyncio.run(main(server))
