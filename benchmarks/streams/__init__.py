"""Replies streaming to open pages, with the journal on, against a relay that does nothing but pass deltas on."""

import asyncio
import statistics
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import aiohttp

from benchmarks.figures import Figure
from benchmarks.installs import Setting
from benchmarks.streams import load, readers, relay, stalling
from benchmarks.streams.load import RATE, Round
from tests.processes import Workbench

_HELD_LAG = 1000
"""A number of streams is held if they all ran at once, whole, and 99% of their words came within so many ms."""
_STEPS = (150, 200, 300)
_FLAT_MB = 5
Load = Callable[[int, int], Awaitable[Round]]
"""Takes the number of streams, and the deltas in each."""


def measure(where: Setting) -> Iterable[Figure]:
    with relay.served(where.model_url) as bare, where.workbench() as bench:
        return asyncio.run(_measure(where, bench, partial(load.through_relay, *bare)))


async def _measure(where: Setting, bench: Workbench, bare: Load) -> list[Figure]:
    streams, deltas, rounds = (20, 100, 1) if where.quick else (100, 400, 3)
    agents: dict[int, str] = {}
    async with await readers.signed_in(bench) as client:

        async def ours(streams: int, deltas: int) -> Round:
            agents[deltas] = agents.get(deltas) or where.agent(bench, load.script(deltas))
            postgres = where.cluster and where.cluster.pid
            return await load.through_workbench(bench, client, agents[deltas], streams, deltas, postgres)

        stalled = await _stalled(where, bench, client)  # First: memory that the load has freed would hide a growth.
        for contender in (bare, ours):
            await contender(2, 5)
        pairs = [(await bare(streams, deltas), await ours(streams, deltas)) for _ in range(rounds)]
        theirs, mine = zip(*pairs, strict=True)
        most = await _most_held(ours, streams, mine, () if where.quick else _STEPS)
    return [*_compared(mine, theirs, streams, deltas), most, stalled]


def _median(rounds: Iterable[Round], field: str) -> float:
    return statistics.median(getattr(each, field) for each in rounds)


def _compared(mine: tuple[Round, ...], theirs: tuple[Round, ...], streams: int, deltas: int) -> Iterable[Figure]:
    at_once = min(each.at_once for each in mine)
    yield Figure(
        f"{streams} replies of {deltas} deltas, {RATE} a second, to {streams} sockets",
        f"none lost or out of order; {at_once} at once",
        f"none; {streams} at once",
        at_once == streams,
    )
    ours, bare = _median(mine, "cpu"), _median(theirs, "cpu")
    measured = f"{ours:.2f} s against {bare:.2f} s: {ours / bare:.2f} times"
    yield Figure("The server's CPU, against a bare Daphne relay", measured, "at most 2 times", ours <= 2 * bare)
    if database := _median(mine, "database_cpu"):
        yield Figure("PostgreSQL's CPU beside it", f"{database:.2f} s")
    for name, rounds in (("Lag of a word", mine), ("Lag through the relay", theirs)):
        yield Figure(name, f"median {_median(rounds, 'p50'):.0f} ms, p99 {_median(rounds, 'p99'):.0f} ms")


async def _most_held(ours: Load, streams: int, first: tuple[Round, ...], steps: Iterable[int]) -> Figure:
    """Each step's replies are as long as it takes to start them all, and two seconds more."""
    what = f"Most streams held: all at once, whole, p99 lag under {_HELD_LAG} ms"
    if (lag := _median(first, "p99")) >= _HELD_LAG:
        return Figure(what, f"fewer than {streams}")
    for step in steps:
        tried = await ours(step, step + 2 * RATE)
        if tried.p99 >= _HELD_LAG or tried.at_once < step:
            beyond = f"of {step}, {tried.at_once} ran at once, p99 {tried.p99:.0f} ms"
            return Figure(what, f"{streams} (p99 {lag:.0f} ms); {beyond}")
        streams, lag = step, tried.p99
    return Figure(what, f"{streams} (p99 {lag:.0f} ms), the most tried")


async def _stalled(where: Setting, bench: Workbench, client: aiohttp.ClientSession) -> Figure:
    pages, deltas = (10, 1000) if where.quick else (100, 10_000)
    found = await stalling.stall(bench, client, where.agent(bench, f"deltas{deltas}"), pages, replies=3)
    return Figure(
        f"Growth while {pages} stalled pages fall {found.owed:.0f} MB behind; half have stopped asking, half reading",
        f"{found.growth:+.1f} MB; with no page open {found.growth_without:+.1f} MB",
        f"flat: within {_FLAT_MB} MB of that",
        found.growth - found.growth_without < _FLAT_MB,
    )
