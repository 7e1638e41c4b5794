"""A fix that worked in one session is a hint in the next, and an agent that stays stuck asks a helper."""

from playhead import Agent, ToolError, tool
from playhead.strategies.reflection import MemoryLessons, Reflection
from playhead.testing import ScriptedServer, calls, says


@tool(risk="read")
def price(region: str) -> str:
    """The price of a server."""
    if region != "eu-west-1":
        raise ToolError(f"the region {region} is invalid.")
    return "12 a month"


with ScriptedServer() as server:
    lessons = MemoryLessons()  # FileLessons("lessons.json") outlives the process.
    expert = Agent(name="Expert", model=server.model("large"))
    agent = Agent(model=server.model(), tools=[price], strategies=[Reflection(lessons=lessons, helpers=[expert])])

    server.script(calls("price", region="eu"), calls("price", region="eu-west-1"), says("12 a month."))
    agent.run_sync("What does a server cost in Europe?")
    print("Learned:", lessons.lessons[0].fix)

    guesses = [calls("price", region=guess) for guess in ("moon", "luna", "moon-1")]
    server.script(*guesses, says("There is no such region."), says("We have no servers on the moon."))
    print(agent.run_sync("And on the moon?").output)
    print("The first hint:", server.requests[4].items[-1]["content"], sep="\n")
    print("The helper's task:", server.requests[-2].items[0]["content"], sep="\n")
