"""A made-up shop: its instructions, its orders and its tools."""

from typing import Any

from playhead import Tool, ToolError, tool

INSTRUCTIONS = """\
You are the support desk of a small tea shop.
Look an order up before you say anything about it.
Keep answers short and friendly."""

SUGGESTIONS = ["Where is my order 1042?", "What happened to order 9999?", "How do I write a tool of my own?"]

_ORDERS: dict[int, dict[str, Any]] = {
    1042: {"item": "Cast-iron teapot", "total": "64.00 EUR", "status": "shipped", "arrives_in_days": 2},
    1017: {"item": "Sencha, 250 g", "total": "18.50 EUR", "status": "delivered", "days_since_delivery": 6},
    1003: {"item": "Glass kettle", "total": "89.00 EUR", "status": "delivered", "days_since_delivery": 47},
}


@tool(risk="read")
async def lookup_order(order: int) -> dict[str, Any]:
    """Look up an order of the demo shop.

    Args:
        order: The order's number.
    """
    if order not in _ORDERS:
        raise ToolError(f"there is no order {order}. Ask the customer to check the number.")
    return {"order": order, **_ORDERS[order]}


TOOLS: list[Tool] = [lookup_order]
