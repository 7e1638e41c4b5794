from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from openai.types.responses import ResponseTextDeltaEvent

from . import INSTRUCTIONS, MAX_TURNS, QUESTION, Run, add


def build(url: str, model: str) -> Run:
    set_tracing_disabled(True)
    responses = OpenAIResponsesModel(model, AsyncOpenAI(base_url=url, api_key="none"))
    agent = Agent(name="agent", model=responses, instructions=INSTRUCTIONS, tools=[function_tool(add)])

    async def run() -> tuple[list[str], str]:
        result = Runner.run_streamed(agent, QUESTION, max_turns=MAX_TURNS)
        deltas = [
            event.data.delta
            async for event in result.stream_events()
            if event.type == "raw_response_event" and isinstance(event.data, ResponseTextDeltaEvent)
        ]
        return deltas, result.final_output

    return run
