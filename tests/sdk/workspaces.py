import os
import shutil
import subprocess
from pathlib import Path

import pytest

from playhead.entries import CallAnswered
from playhead.testing import calls, says
from playhead.tools import Opening, ToolContext
from tests.sdk.helpers import agent_on

needs_sandbox = pytest.mark.skipif(not all(map(shutil.which, ["bwrap", "git"])), reason="It needs bubblewrap and git.")


def lay_out(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(root)): path.read_bytes().decode(errors="replace") for path in files}


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, env=env, text=True).strip()


def repository(root, files):
    lay_out(root, files)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        git(root, *step)
    return root


def running(marker):
    """Whether a process on this machine has this word in its command line."""

    def command_line(process):
        try:
            return (process / "cmdline").read_bytes()
        except OSError:
            return b""

    return any(marker.encode() in command_line(process) for process in Path("/proc").glob("[0-9]*"))


async def answers(server, workspace, *replies, session=None):
    """The results of one run in which the model makes these calls."""
    server.script(*replies, says("Done."))
    stream = agent_on(server, workspace).stream("Go", session=session)
    found = [event async for event in stream if isinstance(event, CallAnswered)]
    await stream.result()
    return found


async def use(server, workspace, name, /, session=None, **arguments):
    [answer] = await answers(server, workspace, calls(name, **arguments), session=session)
    return answer


async def preview(workspace, name, /, **arguments):
    async with workspace.open(Opening(session="chat")) as offer:
        [tool] = [tool for tool in offer.tools if tool.name == name]
        return await tool.preview(tool.validate(arguments), ToolContext(None, "chat", "call"))
