"""Git, in the sandbox. It needs no approval, so it runs none of the commands that hooks and diff drivers name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from playhead.errors import ToolError
from playhead.tools.base import Risk, Tool
from playhead.tools.output import Result
from playhead.tools.sandbox.base import Outcome
from playhead.tools.workspace.commands import Runner
from playhead.tools.workspace.tools import WorkspaceTool

Action: TypeAlias = Literal["status", "diff", "log", "show", "branch", "commit", "init"]
PLAIN_DIFF = ("--no-ext-diff", "--no-textconv")
_SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "commit.gpgSign": "false",
    "log.showSignature": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.allow": "never",
    "init.defaultBranch": "main",
    "safe.directory": "*",
    # File tools cannot write in .git, but they could lay out a bare repository, with settings, anywhere else.
    "safe.bareRepository": "explicit",
}
_START = """
export GIT_CEILING_DIRECTORIES="$(dirname "$(pwd -P)")"
cd "./$1" || exit
ref=$2 message=$3
shift 3
"""
_DIFF = f"git diff {' '.join(PLAIN_DIFF)}"
# Staged in a scratch index, so that new files show too and the repository stays as it is.
_PENDING = f"""
objects=$(git rev-parse --path-format=absolute --git-path objects) && scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
cp -p "$(git rev-parse --git-path index)" "$scratch/index" 2>/dev/null
export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch" GIT_ALTERNATE_OBJECT_DIRECTORIES="$objects"
git add --all -- "$@" 2>/dev/null
{_DIFF} --cached ${{ref:+"$ref"}} -- "$@"
"""
_SHOW = f'git show {" ".join(PLAIN_DIFF)} --stat --patch "${{ref:-HEAD}}" -- "$@"'
_SCRIPTS = {
    "status": 'git status --short --branch -- "$@"',
    "diff": f'case $ref in *..*) exec {_DIFF} "$ref" -- "$@";; esac{_PENDING}',
    "log": 'git log -n 30 --date=short --format="%h %ad %an%d: %s" ${ref:+"$ref"} -- "$@"',
    "show": _SHOW,
    "branch": """
        [ -z "$ref" ] && exec git branch --all --verbose
        git show-ref --quiet --verify "refs/heads/$ref" && exec git switch "$ref"
        git switch --create "$ref"
    """,
    "commit": 'git add --all -- "$@" && git commit --message "$message" -- "$@" && git log -1 --format="Hash: %H"',
    "init": "git init",
}


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Git with these settings over a repository's own, and with none of the machine's."""
    env = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


@dataclass(frozen=True)
class Git:
    runner: Runner
    author: tuple[str, str]

    def tools(self) -> list[Tool]:
        return [
            WorkspaceTool(
                self.git, risk="routine", risk_of=_risk_of, preview=self._preview, display="diff", timeout=None
            )
        ]

    async def git(
        self, action: Action, ref: str = "", message: str = "", paths: Sequence[str] = (), folder: str = "."
    ) -> Result:
        """Use git. diff shows all that is not committed, with new files; commit stages and commits the same.

        Args:
            ref: For diff, log and show: a commit or a range. For branch: the one to switch to, which is made if it
                is new; without it, branches are listed.
            message: For commit.
            paths: Only these files or folders.
            folder: The repository's folder, if that is not the workspace's root.
        """
        _check(action, ref, message)
        reads = _risk_of({"action": action, "ref": ref}) == "read"
        outcome = await self.run(_SCRIPTS[action], folder, ref, message, paths, read_only=reads)
        report = self.runner.report(outcome) or ("No differences." if action == "diff" else "Nothing to show.")
        made = await self.run(_SHOW, folder) if action == "commit" and outcome.ok else None
        return Result(report, shown=made.text if made else None, failed=not outcome.ok)

    async def run(
        self,
        script: str,
        folder: str,
        ref: str = "",
        message: str = "",
        paths: Sequence[str] = (),
        *,
        read_only: bool = True,
    ) -> Outcome:
        env = environment(_SETTINGS) | {"GIT_OPTIONAL_LOCKS": "0"}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": self.author[0], f"GIT_{role}_EMAIL": self.author[1]}
        arguments = [self.runner.subfolder(folder), ref, message, *paths]
        return await self.runner.script(_START + script, arguments, env=env, read_only=read_only)

    async def _preview(self, action: Action, ref: str, message: str, paths: Sequence[str], folder: str) -> str | None:
        _check(action, ref, message)
        pending = await self.run(_PENDING, folder, paths=paths) if action == "commit" else None
        return pending.text if pending and pending.ok and pending.output else None


def _check(action: Action, ref: str, message: str) -> None:
    if ref.startswith("-"):
        raise ToolError(f"{ref!r} is an option, and ref takes a commit or a branch. For git's options, use shell.")
    if action == "commit" and not message.strip():
        raise ToolError("a commit needs a message.")


def _risk_of(arguments: dict[str, Any]) -> Risk:
    changes = arguments["action"] in ("commit", "init") or (arguments["action"] == "branch" and arguments.get("ref"))
    return "routine" if changes else "read"
