"""An agent as a DBOS workflow. Run it with --hang, kill it with `kill -9`, and run it again: nothing is done twice."""

import asyncio
import sys

from dbos import DBOS

from playhead import Agent, tool
from playhead.dbos import DurableAgent, config
from playhead.testing import ReceivedRequest, Reply, ScriptedServer, calls, says


@tool
def charge(order: int) -> str:
    """Take the payment for an order."""
    print(f"tool: charge {order}", flush=True)
    return "Paid."


@tool(risk="read")
async def find_courier() -> str:
    """Find someone to deliver it."""
    print("tool: find_courier", flush=True)
    if "--hang" in sys.argv:
        await asyncio.Event().wait()
    return "Kim, at four."


def model(request: ReceivedRequest) -> Reply:
    turn = sum(item["type"] == "function_call_output" for item in request.items)
    print(f"model: turn {turn + 1}", flush=True)
    return [calls("charge", order=7), calls("find_courier"), says("Order 7 is paid, and Kim brings it at four.")][turn]


async def main(shop: DurableAgent) -> None:
    DBOS(config=config("shop", "shop.db"))
    DBOS.launch()  # This also recovers the runs that a crash left.
    try:
        print((await shop.run("Send order 7.", id="order-7")).output)
    finally:
        DBOS.destroy()


with ScriptedServer(respond=model) as server:
    asyncio.run(main(DurableAgent(Agent(name="shop", model=server.model(), tools=[charge, find_courier]))))
