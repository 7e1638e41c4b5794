"""Prints a run as it happens, with a reply that fails half way and is retried."""

import asyncio

from playhead import Agent, ReasoningDelta, TextDelta
from playhead.entries import AttemptFailed, RunEnded
from playhead.testing import ScriptedServer, errors, says, thinks


async def show(agent: Agent, question: str) -> None:
    async with agent.stream(question) as stream:
        async for event in stream:
            match event:
                case TextDelta(text) | ReasoningDelta(text):
                    print(text, end="", flush=True)
                case AttemptFailed(error=error):
                    print(f" [{error.code}: starting again]")
                case RunEnded(status=status):
                    print(f" [{status}]")


with ScriptedServer() as server:
    server.script(says("Air scat") + errors(), thinks("(Keep it short.) ") + says("Air scatters blue light most."))
    asyncio.run(show(Agent(model=server.model()), "Why is the sky blue?"))
