"""`create_agent` is how LangGraph's docs make a tool loop. It has no checkpointer here, so it keeps no record."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from . import INSTRUCTIONS, QUESTION, Run, add


def build(url: str, model: str) -> Run:
    responses = ChatOpenAI(model=model, base_url=url, api_key="none", use_responses_api=True)
    agent = create_agent(responses, tools=[add], system_prompt=INSTRUCTIONS)

    async def run() -> tuple[list[str], str]:
        deltas, state = [], {}
        question = {"messages": [{"role": "user", "content": QUESTION}]}
        async for part in agent.astream(question, stream_mode=["messages", "values"], version="v2"):
            if part["type"] == "values":
                state = part["data"]
            elif isinstance(message := part["data"][0], AIMessageChunk) and (text := message.text):
                deltas.append(text)
        return deltas, state["messages"][-1].text

    return run
