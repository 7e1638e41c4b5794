from agno.agent import Agent
from agno.models.openai import OpenAIResponses
from agno.run.agent import RunContentEvent, RunOutput

from . import INSTRUCTIONS, QUESTION, Run, add


def build(url: str, model: str) -> Run:
    # Without `store`, it sends the whole conversation as the others do.
    responses = OpenAIResponses(id=model, base_url=url, api_key="none", store=False)
    agent = Agent(model=responses, instructions=INSTRUCTIONS, tools=[add], telemetry=False)

    async def run() -> tuple[list[str], str]:
        deltas, answer = [], ""
        async for event in agent.arun(QUESTION, stream=True, yield_run_output=True):
            if isinstance(event, RunContentEvent) and event.content:
                deltas.append(event.content)
            elif isinstance(event, RunOutput):
                answer = event.content
        return deltas, answer

    return run
