"""A travel agent on the official A2A SDK. What it does depends on the last word of the message."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse

from tests.processes import eventually

TOKEN = "a2a-token-0123456789"


class Travel(AgentExecutor):
    def __init__(self):
        self.got, self.cancelled, self.go = [], [], threading.Event()

    async def execute(self, context, queue):
        self.got.append(context)
        word = context.get_user_input().split()[-1]
        if word == "hello":
            return await queue.enqueue_event(helpers.new_text_message("Hello.", context_id=context.context_id))
        if not context.current_task:
            await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if word in ("ask", "fail"):
            said = task.new_agent_message([types.Part(text="Which city?" if word == "ask" else f"No {TOKEN}.")])
            return await (task.requires_input if word == "ask" else task.failed)(said)
        await task.start_work()
        await task.add_artifact([types.Part(text="Booked: ")], artifact_id="a")
        while word == "slowly" and not self.go.is_set():
            await asyncio.sleep(0.01)
        await task.add_artifact([types.Part(text=word)], artifact_id="a", append=True)
        if word == "ticket":
            await task.add_artifact([types.Part(raw=b"Seat 4", filename="ticket.txt")])
        return await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@contextmanager
def serving():
    """Gives the executor, with the server's `url` and its `card`, which a test may change."""
    travel, listener = Travel(), socket.create_server(("127.0.0.1", 0))
    travel.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    interface = types.AgentInterface(url=f"{travel.url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
    travel.card = types.AgentCard(
        name="Travel desk", supported_interfaces=[interface], capabilities={"streaming": True}
    )
    handler = DefaultRequestHandler(travel, InMemoryTaskStore(), travel.card)
    routes = Starlette(routes=[*create_agent_card_routes(travel.card), *create_jsonrpc_routes(handler, "/rpc")])

    async def application(scope, receive, send):
        known = (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
        await (routes if known else PlainTextResponse("Who?", 401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    eventually(lambda: server.started)
    try:
        yield travel
    finally:
        travel.go.set()
        server.should_exit = server.force_exit = True
