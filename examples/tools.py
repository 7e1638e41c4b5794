"""An agent with a tool that reads, a tool that writes, and the caller's own data.

Like all the examples, it runs offline on a scripted model. For a real one, pass `OpenAI("model-name")` as the model.
"""

from playhead import Agent, ToolContext, ToolError, tool
from playhead.testing import ScriptedServer, calls, says


@tool(risk="read")
def count(item: str, context: ToolContext[dict[str, int]]) -> int:
    """Count an item in the warehouse."""
    return context.data.get(item, 0)


@tool(risk="routine")
def reserve(item: str, amount: int, context: ToolContext[dict[str, int]]) -> str:
    """Put stock aside for the customer.

    Args:
        item: Its name, in lower case.
        amount: How many boxes.
    """
    if not 0 < amount <= context.data.get(item, 0):
        raise ToolError(f"{amount} boxes of {item} cannot be reserved. Count the stock first.")
    context.data[item] -= amount
    return "Reserved."


with ScriptedServer() as server:
    server.script(
        calls("count", item="tea") + calls("count", item="coffee"),
        calls("reserve", item="tea", amount=2),
        says("There is no coffee, so I reserved two boxes of tea."),
    )
    warehouse = {"tea": 12}
    agent = Agent(model=server.model(), instructions="You run a shop.", tools=[count, reserve])
    print(agent.run_sync("Two boxes of coffee, or else tea.", context=warehouse).output)
    print("Left:", warehouse)
