"""An agent with 200 tools is told of one, a search, and finds the tool that it needs."""

from playhead import Agent, tool
from playhead.testing import ScriptedServer, calls, says

THINGS = "order invoice parcel customer supplier product price coupon review ticket"
ACTIONS = "create read update delete list count archive restore export import "
ACTIONS += "approve reject copy merge split lock unlock tag track print"


def make(action: str, thing: str):
    def act(number: int, note: str = "") -> str:
        return f"Done: {action} {thing} {number}."

    return tool(act, name=f"{action}_{thing}", description=f"{action.title()} one {thing} of the shop.")


tools = [make(action, thing) for action in ACTIONS.split() for thing in THINGS.split()]

with ScriptedServer() as server:
    server.script(says("Without a search."))
    Agent(model=server.model(), tools=tools).run_sync("Where is parcel 7?")

    server.script(calls("search_tools", query="tracking parcels"), calls("track_parcel", number=7), says("In Lyon."))
    print(Agent(model=server.model(), tools=tools, tool_search=True).run_sync("Where is parcel 7?").output)

    whole, first, second, _ = server.requests
    print(f"First request: {len(first.body):,} bytes in place of {len(whole.body):,}")
    print("Best match:", second.tools[1].name)
