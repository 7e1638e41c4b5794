"""An agent changes a file in its own copy of a folder, and a fork from before the change has the old one."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from playhead import Agent, Session
from playhead.testing import ScriptedServer, calls, says
from playhead.tools.workspace import PrivateFolders, Workspace


async def main(server: ScriptedServer, scratch: Path) -> None:
    (scratch / "project").mkdir()
    (scratch / "project" / "menu.txt").write_text("Tea: 3")
    folders = PrivateFolders(scratch / "agent-files", seed=scratch / "project")
    agent, session = Agent(model=server.model(), tools=[Workspace(folders)]), Session()

    server.script(calls("read_file", path="menu.txt"), says("Tea costs 3."))
    await agent.run("What does tea cost?", session=session)
    fork = await session.fork()

    server.script(calls("edit_file", path="menu.txt", old_text="3", new_text="4"), says("Raised."), says("Left."))
    await agent.run("Raise it by one.", session=session)
    await agent.run("Leave it as it is.", session=fork)

    for name, each in [("session", session), ("fork", fork)]:
        print(f"In the {name}:", (folders.of(each.id).folder.root / "menu.txt").read_text())


with ScriptedServer() as server, TemporaryDirectory() as scratch:
    asyncio.run(main(server, Path(scratch)))
