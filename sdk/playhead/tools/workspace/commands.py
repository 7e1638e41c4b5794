"""The tools that run what the model or the project says."""

import codecs
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from playhead.errors import ToolError
from playhead.tools.base import Tool, ToolContext
from playhead.tools.output import Result
from playhead.tools.sandbox.base import MIB, Command, Limits, Listener, Outcome, Sandbox
from playhead.tools.workspace.folder import Folder, join
from playhead.tools.workspace.tools import WorkspaceTool

_USUAL_SECONDS = 120
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_IN_BASH = 'cd "./$1" || exit; if command -v bash >/dev/null; then exec bash -c "$2"; fi; exec sh -c "$2"'
_PYTHON = (
    "python=python3; [ -x .venv/bin/python ] && python=.venv/bin/python; "
    "if $python -c 'import pytest' 2>/dev/null; then runner=pytest; else runner=unittest; fi; $python -m $runner"
)
_RUNNERS = (
    (re.compile(r"pytest\.ini|pyproject\.toml|setup\.(py|cfg)|tox\.ini"), _PYTHON),
    (re.compile(r"package\.json"), "npm test --"),
    (re.compile(r"Cargo\.toml"), "cargo test"),
    (re.compile(r"go\.mod"), "go test ./..."),
    (re.compile(r"Makefile"), "make test"),
    (re.compile(r".*\.py"), _PYTHON),
)


@dataclass(frozen=True)
class Runner:
    folder: Folder
    sandbox: Sandbox
    limits: Limits

    def subfolder(self, path: str) -> str:
        if self.folder.get(found := self.folder.resolve(path)).kind != "folder":
            raise ToolError(f"{path} is not a folder.")
        return found

    async def script(
        self,
        script: str,
        arguments: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        read_only: bool = False,
        listener: Listener | None = None,
    ) -> Outcome:
        argv = ["sh", "-c", script, "sh", *arguments]
        command = Command(argv, self.folder.checked_root(), env=env or {}, limits=self.limits, read_only=read_only)
        return await self.sandbox.run(command, listener)

    def within(self, **limits: Any) -> "Runner":
        return replace(self, limits=replace(self.limits, **limits))

    def report(self, outcome: Outcome) -> str:
        output = _ESCAPES.sub("", outcome.text).rstrip("\n")
        reasons = {
            "seconds": f"it ran for more than {self.limits.seconds:g} s",
            "memory": f"it used more than {self.limits.memory / MIB:g} MiB of memory",
            "output": f"it printed more than {self.limits.output:,} bytes. Send the output to a file, or filter it",
            "processes": f"it ran more than {self.limits.processes} processes at once",
        }
        if outcome.ok:
            return output
        ending = f"[Killed: {reasons[outcome.exceeded]}.]" if outcome.exceeded else f"[Exit code {outcome.exit_code}]"
        return f"{output}\n{ending}".lstrip("\n")


@dataclass(frozen=True)
class Commands:
    runner: Runner
    test_command: str | None

    def tools(self) -> list[Tool]:
        # The runner keeps the time, so that a command which is killed still gives its output.
        options: dict[str, Any] = {"risk": "sensitive", "display": "terminal", "timeout": None}
        return [
            WorkspaceTool(self.shell, **options),
            WorkspaceTool(self.run_tests, preview=self._preview_tests, **options),
        ]

    async def shell(
        self, context: ToolContext[Any], command: str, timeout: Annotated[float, Field(gt=0)] | None = None
    ) -> Result:
        """Run a bash command in the workspace, and get its output and exit code.

        Each call starts afresh in the workspace's root, with no input. Whatever it leaves running is killed, so start
        a server and use it in one command. To read, search and edit files, use the file tools.

        Args:
            timeout: Seconds after which it is killed. 120 by default.
        """
        runner = self.runner.within(seconds=min(timeout or _USUAL_SECONDS, self.runner.limits.seconds))
        return await _run(runner, command, "", context)

    async def run_tests(self, context: ToolContext[Any], arguments: Sequence[str] = (), folder: str = ".") -> Result:
        """Run the project's tests, and get their output.

        Args:
            arguments: For the test runner, such as a file or a filter. Without any, all tests run.
            folder: The project's folder, if that is not the workspace's root.
        """
        found = self.runner.subfolder(folder)
        return await _run(self.runner, self._test_line(found, arguments), found, context)

    async def _preview_tests(self, arguments: Sequence[str], folder: str) -> str:
        line = self._test_line(self.runner.subfolder(folder), arguments)
        return f"$ {line.replace(_PYTHON, 'python -m pytest (or unittest, without pytest)')}"

    def _test_line(self, folder: str, arguments: Sequence[str]) -> str:
        return f"{self.test_command or self._detected(folder)} {shlex.join(arguments)}".strip()

    def _detected(self, folder: str) -> str:
        files = self.runner.folder
        names = [item.name for item in files.items(folder)]
        if (tests := files.find(join(folder, "tests"))) and tests.kind == "folder":
            names += [item.name for item in files.items(tests.path) if item.name.endswith(".py")]
        for sign, command in _RUNNERS:
            if any(map(sign.fullmatch, names)):
                return command
        raise ToolError("no test command is set, and this folder shows none. Name the project's folder, or use shell.")


async def _run(runner: Runner, command: str, folder: str, context: ToolContext[Any]) -> Result:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def show(data: bytes) -> None:
        context.progress(_ESCAPES.sub("", decoder.decode(data)))

    outcome = await runner.script(_IN_BASH, [folder, command], listener=show)
    return Result(runner.report(outcome) or "[Exit code 0, with no output]", failed=not outcome.ok)
