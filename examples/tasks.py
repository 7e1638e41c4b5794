"""A lead agent gives work to a task, answers at once, and is woken by the result."""

import asyncio

from playhead import Agent, Event, Session
from playhead.entries import RunEnded
from playhead.tasks import Tasks
from playhead.testing import Gate, ReceivedRequest, Reply, ScriptedServer, calls, says

counting = Gate()


def model(request: ReceivedRequest) -> Reply:
    if request.model == "counter":
        return says(counting, "There are 12 boxes.")
    if "12 boxes" in request.text:
        return says("We have 12 boxes of tea.")
    if len(request.items) > 1:
        return says("I have asked for a count.")
    return calls("spawn_task", agent="counter", input="Count the tea.", title="Tea")


def show(event: Event) -> None:
    if isinstance(event, RunEnded):
        print("Woken:", event.output)


async def main(server: ScriptedServer) -> None:
    async with Tasks() as tasks:
        counter = Agent(name="counter", model=server.model("counter"))
        lead = Agent(name="lead", model=server.model(), tools=tasks.tools({counter: "Counts stock."}))
        await tasks.attach(session := Session(tasks.store), lead, on_event=show)
        print((await lead.run("How much tea is left?", session=session)).output)
        counting.open()


with ScriptedServer(respond=model) as server:
    asyncio.run(main(server))
