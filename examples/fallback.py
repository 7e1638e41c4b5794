"""A second model takes over from one that is rate limited, and a repeated question is answered from a cache."""

import asyncio

from playhead import Agent
from playhead.entries import FailedOver
from playhead.models import Cached, Candidate, CircuitBreaker, Fallback, Retry
from playhead.testing import ScriptedServer, fails, says, uses


async def ask(agent: Agent, question: str) -> None:
    async with agent.stream(question) as stream:
        async for event in stream:
            if isinstance(event, FailedOver):
                why = "skipped" if event.skipped else event.error.code
                print(f"{event.model}: {why}, so {event.next_model} takes over")
        result = await stream.result()
    spent = "from the cache" if result.usage.cache_hits else f"{result.usage.input_tokens} tokens"
    print(f"{result.output} ({spent})")


with ScriptedServer() as busy, ScriptedServer() as spare:
    busy.script(fails(429, "Too many requests."))
    spare.script(says("Paris.") + uses(input_tokens=20))
    first = Candidate(busy.model("large", retry=Retry(attempts=1)), breaker=CircuitBreaker(failures=1))
    agent = Agent(model=Cached(Fallback(first, spare.model("small"))))
    for _ in range(2):
        asyncio.run(ask(agent, "What is the capital of France?"))
