"""A program for tests to kill or interrupt: victim.py URL DATABASE."""

import signal
import sys
import threading

from playhead import Agent, Session, SQLiteStore, ToolContext, tool
from playhead.models import OpenAI
from playhead.sessions import PostgresStore


def work(step: str, context: ToolContext) -> str:
    if step == "hang":
        print(context.call, flush=True)
        threading.Event().wait()
    return f"did {step}"


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it as ignored.
    tools = [tool(work, name="read", risk="read"), tool(work, name="write"), tool(work, name="put", repeatable=True)]
    with (PostgresStore if "://" in sys.argv[2] else SQLiteStore)(sys.argv[2]) as store:
        Agent(model=OpenAI("scripted", base_url=sys.argv[1]), tools=tools).run_sync("Go", session=Session(store, "s"))
