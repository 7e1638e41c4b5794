"""Pays 15 in coins of 3, 4 and 13. Taking the largest coin first is a dead end, so a search looks further."""

import asyncio

from playhead import Agent, tool
from playhead.strategies.planning import PartialPlan, Planning, Score, Step, plans_in
from playhead.testing import ScriptedServer, says

paid: list[int] = []


@tool
def insert(coin: int) -> str:
    """Put a coin in the machine."""
    paid.append(coin)
    return f"{sum(paid)} so far."


def total(plan: PartialPlan) -> int:
    return sum(step.arguments["coin"] for step in plan.done + plan.steps)


def propose(plan: PartialPlan) -> list[Step]:
    """Leave this out, and the model proposes."""
    return [Step(f"Insert {coin}", "insert", {"coin": coin}) for coin in (13, 4, 3) if total(plan) + coin <= 15]


def score(plan: PartialPlan) -> Score:
    return Score(progress=total(plan) / 15, cost=1)


async def main(agent: Agent) -> None:
    result = await agent.run("Pay 15 with as few coins as you can.")
    print("Paid with", paid)
    for plan in plans_in(await result.session.entries()):
        print(f"{plan.search}: {plan.status}, {len(plan.steps)} steps out of {len(plan.nodes) - 1} rated")


with ScriptedServer() as server:
    server.script(says("It is paid."))
    planning = Planning(search="astar", propose=propose, score=score)
    asyncio.run(main(Agent(model=server.model(), tools=[insert], strategies=[planning])))
