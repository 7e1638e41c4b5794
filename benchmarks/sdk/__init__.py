"""The SDK against its peers: what the same streamed runs cost the client."""

import statistics
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.installs import Setting
from benchmarks.measuring import interleaved
from benchmarks.sdk import peers
from benchmarks.sdk.processes import Cost, Process, Work, started

OURS, ON_SQLITE, FLOOR = "Playhead", "Playhead on SQLite", "bare loop"
OWN = {OURS: "playhead", ON_SQLITE: "playhead_sqlite", FLOOR: "bare"}
PEERS = {"agno": "agno", "openai-agents": "openai_agents", "pydantic-ai": "pydantic_ai", "LangGraph": "langgraph"}
_PACKAGES = ("agno", "openai-agents", "pydantic-ai-slim", "langgraph", "langchain", "langchain-openai", "openai")
_SHORT, _LONG = Work(turns=20), Work(turns=200)
_FIRST = Work(turns=1)
_SHARE, _START_SHARE, _GROWTH = 0.25, 0.5, 1.5


def measure(where: Setting) -> Iterator[Figure]:
    folder = peers.environment()
    programs = {name: (Path(sys.executable), module) for name, module in OWN.items()}
    programs |= {name: (folder / "bin/python", module) for name, module in PEERS.items()}
    yield Figure("Peers", peers.versions(folder, *_PACKAGES))
    for program in programs.values():  # This also compiles whatever has no bytecode yet.
        with started(*program, where, "--confined") as process:
            process.do(_FIRST)
    with ExitStack() as stack:
        running = {name: stack.enter_context(started(*program, where)) for name, program in programs.items()}
        for process in running.values():
            process.do(Work(turns=5, deltas=50, runs=2))
        yield from _runs(running, quick=where.quick)
    yield from _starts(programs, where)


def _runs(running: Mapping[str, Process], *, quick: bool) -> Iterator[Figure]:
    def cpu(work: Work, rounds: int) -> dict[str, float]:
        each = {name: partial(_cpu, process, work) for name, process in running.items()}
        return interleaved(each, 1 if quick else rounds, warm_up=0)

    long = Work(turns=40) if quick else _LONG
    many = Work(turns=5, runs=10 if quick else 100)
    yield _against_peers(f"{_SHORT.turns} tool turns, CPU ms", at_short := cpu(_SHORT, 7), _SHARE)
    yield _against_peers(f"{long.turns} tool turns, CPU ms", at_long := cpu(long, 3), _SHARE)
    for name in (OURS, ON_SQLITE):
        # A run makes one model call more than it has tool turns.
        first, later = at_short[name] / (_SHORT.turns + 1), at_long[name] / (long.turns + 1)
        measured = f"{later:.2f} ms against {first:.2f}: {later / first:.2f} times"
        what = f"A turn at {long.turns} against one at {_SHORT.turns}, {name}"
        yield Figure(what, measured, f"at most {_GROWTH} times", later <= _GROWTH * first)
    yield _against_peers("One reply of 2,000 deltas, CPU ms", cpu(Work(deltas=2000), 5), _SHARE)
    yield _against_peers(f"{many.runs} concurrent runs of {many.turns} turns, CPU ms", cpu(many, 3), _SHARE)
    yield _against_peers("One reply of 100 deltas at 100 a second, CPU ms", cpu(Work(deltas=100, rate=100), 3))


def _cpu(process: Process, work: Work) -> float:
    return process.do(work).cpu


def _starts(programs: Mapping[str, tuple[Path, str]], where: Setting) -> Iterator[Figure]:
    costs: dict[str, list[Cost]] = {name: [] for name in programs if name != ON_SQLITE}
    for name in [*costs] * (1 if where.quick else 3):
        with started(*programs[name], where) as process:
            costs[name].append(process.do(_FIRST))

    def medians(field: str) -> dict[str, float]:
        return {name: statistics.median(getattr(cost, field) for cost in each) for name, each in costs.items()}

    what = "Process start to the end of a first run"
    yield _against_peers(f"{what}, CPU ms", medians("cpu_since_start"), _START_SHARE)
    yield _against_peers(f"{what}, elapsed ms", medians("time_since_start"), _START_SHARE)
    yield _against_peers("Peak memory by then, MiB", medians("peak_memory"))


def _against_peers(what: str, costs: Mapping[str, float], most: float | None = None) -> Figure:
    """`most` is the share of the best peer's cost that is the target. Without one, it is enough to be ahead."""
    share = costs[OURS] / min(costs[name] for name in PEERS)
    each = ", ".join(f"{name} {cost:,.0f}" for name, cost in costs.items())
    target = f"at most {most} of it" if most else "less than any peer"
    return Figure(what, f"{share:.2f} of the best peer. {each}", target, share <= most if most else share < 1)
