"""A warm start, and what a server costs while nothing happens."""

import time
from collections.abc import Iterator

from benchmarks import model
from benchmarks.figures import Figure
from benchmarks.installs import WITH_TOOLS, Setting, say, signed_in
from benchmarks.measuring import cpu, interleaved, memory
from tests.processes import Workbench


def measure(where: Setting) -> Iterator[Figure]:
    bench = where.workbench(*WITH_TOOLS)
    began = time.perf_counter()
    with bench:
        signed_in(bench).get("/healthz").raise_for_status()
        yield Figure("First start, with its migrations", f"{time.perf_counter() - began:.1f} s")
        agent = where.agent(bench, "turns2-deltas200", tools=["add"])
        session = _converse(bench, agent)
        bench.post("/schedules", agent=agent, input="Happy new year", cron="0 0 1 1 *", timezone="UTC")
        bench.stop()

        ready = interleaved({"start": lambda: _restart(bench, session)}, 2 if where.quick else 5, warm_up=0)["start"]
        yield Figure("Warm start, until a conversation's page is served", f"{ready:.2f} s", "3 s", ready <= 3)

        bench.start()
        browser = signed_in(bench)
        browser.get(f"/sessions/{session}").raise_for_status()
        share, held = _rest(bench, 3 if where.quick else 30)
        yield Figure("Idle: share of a core", f"{share:.2%}", "1%", share < 0.01)
        yield Figure("Idle: resident memory", f"{held:.0f} MB", "150 MB", held < 150)

        browser.get(f"/sessions/{_converse(bench, agent)}").raise_for_status()
        held = _rest(bench, 1)[1]
        yield Figure("The same after a conversation", f"{held:.0f} MB", "150 MB", held < 150)


def _converse(bench: Workbench, agent: str) -> str:
    session = bench.post("/sessions", agent=agent)["id"]
    assert say(bench, session, "Count.")["output"] == "".join(model.answer(200))
    return session


def _restart(bench: Workbench, session: str) -> float:
    began = time.perf_counter()
    bench.start()
    page = signed_in(bench).get(f"/sessions/{session}")
    took = time.perf_counter() - began
    assert "w199" in page.text
    bench.stop()
    return took


def _rest(bench: Workbench, seconds: float) -> tuple[float, float]:
    pid = bench.process.pid
    time.sleep(1)
    used, began = cpu(pid), time.monotonic()
    time.sleep(seconds)
    return (cpu(pid) - used) / (time.monotonic() - began), memory(pid)
