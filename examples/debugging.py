"""Find the line of the instructions that causes a wrong answer, and prove that taking it out is a fix."""

import asyncio

from playhead import Agent
from playhead.debug import Blame, Edits, Expectation, prompt_of, replay, tally
from playhead.testing import ScriptedServer, says

INSTRUCTIONS = "You run a tea shop.\nShipping is free in December.\nBe brief."


async def main(server: ScriptedServer) -> None:
    model = server.model()
    session = (await Agent(model=model, instructions=INSTRUCTIONS).run("What does shipping cost?")).session
    (call,) = await session.generations()
    prompt = prompt_of(call, await session.entries())

    wrong = Expectation("matches", pattern="free")
    report = await Blame(prompt, wrong, within=["instructions"]).run(model)
    print(report)

    fix = Edits(instructions=INSTRUCTIONS.replace(report.causes[0].suspect.text, "Shipping costs 4 EUR."))
    before = [await replay(call, prompt, model) for _ in range(5)]
    after = [await replay(call, prompt, model, fix) for _ in range(5)]
    print(tally(before, after, watch=[wrong])[0])


with ScriptedServer(respond=lambda request: says("It is free!" if "free" in request.text else "4 EUR.")) as scripted:
    asyncio.run(main(scripted))
