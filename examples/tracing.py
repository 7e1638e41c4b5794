"""Hear a run's spans as they end, then draw the same spans from the stored session."""

import asyncio

from playhead import Agent, tool
from playhead.testing import ScriptedServer, calls, fails, says
from playhead.tracing import Span, SpanProcessor, spans_of

WIDTH = 40


@tool(risk="read")
async def forecast(city: str) -> str:
    """Tomorrow's weather."""
    await asyncio.sleep(0.05)
    return f"Rain in {city}."


class Failures(SpanProcessor):
    def on_end(self, span: Span) -> None:
        if span.error:
            print(f"{span.name} failed: {span.error.code}")


async def main(agent: Agent) -> None:
    result = await agent.run("Oslo or Bergen tomorrow?")
    spans = await spans_of(result.session)
    start, step = spans[0].started_at, (spans[0].duration or 1) / WIDTH
    for span in spans:
        bar = " " * int((span.started_at - start) / step) + "#" * max(int((span.duration or 0) / step), 1)
        print(f"{span.kind:<11}{span.name:<11}{span.status:<6}|{bar[:WIDTH]:<{WIDTH}}|")


with ScriptedServer() as server:
    server.script(fails(429), calls("forecast", city="Oslo") + calls("forecast", city="Bergen"), says("Stay home."))
    asyncio.run(main(Agent(model=server.model(), tools=[forecast], span_processors=[Failures()])))
