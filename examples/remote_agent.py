"""A handoff to an A2A agent, which asks a question back. Needs `a2a-sdk[http-server]` and uvicorn for that side."""

import asyncio
import os
import socket

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"

import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

from playhead import Agent
from playhead.strategies.remote import RemoteAgent
from playhead.testing import ScriptedServer, calls


class Travel(AgentExecutor):
    async def execute(self, context, queue):
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if context.current_task:
            await task.add_artifact([types.Part(text=f"Booked a train to {context.get_user_input()}.")])
            await task.complete()
        else:
            await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
            await task.requires_input(task.new_agent_message([types.Part(text="Where to?")]))

    async def cancel(self, context, queue):
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def a2a_server(url):
    interface = types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    about = {"name": "Travel", "description": "Books trains."}
    modes = {"default_input_modes": ["text/plain"], "default_output_modes": ["text/plain"]}
    skill = types.AgentSkill(id="book", tags=["travel"], **about)
    card = types.AgentCard(
        version="1",
        supported_interfaces=[interface],
        capabilities={"streaming": True},
        skills=[skill],
        **about,
        **modes,
    )
    handler = DefaultRequestHandler(Travel(), InMemoryTaskStore(), card)
    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
    return uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="error", ws="none"))


async def main():
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    remote = a2a_server(url)
    serving = asyncio.create_task(remote.serve([listener]))

    with ScriptedServer() as server:
        server.script(calls("transfer_to_travel"))
        desk = Agent(name="Desk", model=server.model(), handoffs=[RemoteAgent(url, name="Travel")])

        paused = await desk.run("Book me a train.")
        print(paused.suspended[0].prompt, "Lyon.")
        await paused.session.answer(paused.suspended[0], "Lyon")
        print((await desk.run(session=paused.session)).output)

    remote.should_exit = True
    await serving


asyncio.run(main())
