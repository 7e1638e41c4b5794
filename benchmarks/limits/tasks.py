"""Tasks within tasks, tasks at work at once, and wake-ups."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from benchmarks.figures import Figure
from benchmarks.limits.capped import GO, WAIT, Capped, expect
from benchmarks.limits.costs import Cost, growth
from playhead.testing import Gate, ReceivedRequest, Reply, calls, says
from tests.processes import eventually


def measure(server: Capped) -> Iterator[Figure]:
    boss = server.new_agent("Boss")
    server.bench.api.patch(f"/agents/{boss}", json={"task_agents": [boss]}).raise_for_status()
    yield _too_many(server)
    yield from growth(partial(_group, server), 2, server.rounds)

    deepest, cost = _nested(server, boss, 1000)
    expect("only 3 deep" in deepest, deepest)
    yield server.refusal("Tasks that start tasks without end", "the fourth is refused", cost)

    run, cost = _woken(server, boss, 1000, unmeasured=11)
    expect(run["error"] and run["error"]["code"] == "wake_up_limit", run)
    what = "A session that its tasks wake without end, from the 11th task's reply"
    yield server.refusal(what, "fails as wake_up_limit", cost, run["session"])
    yield from growth(lambda count: {"Session with 1 wake-up": _woken(server, boss, count)[1]}, 1, server.rounds)

    server.restart(PLAYHEAD_MAX_TASK_DEPTH="11")
    what = "1 level of tasks under a task, with the limit raised"
    yield from growth(lambda levels: {what: _nested(server, boss, 1 + levels)[1]}, 1, server.rounds)


@contextmanager
def _answering(server: Capped, respond: Callable[[ReceivedRequest], Reply]) -> Iterator[None]:
    server.model.requests.clear()
    server.model.respond = respond
    yield
    server.model.respond = None


def _queue(server: Capped, count: int) -> list[str]:
    members = {str(at): {"agent": server.agent, "input": "Go"} for at in range(count)}
    return [task["id"] for task in server.bench.post("/task-groups", tasks=members)["tasks"].values()]


def _ended(server: Capped, task: str) -> dict[str, Any]:
    ended = server.bench.api.get(f"/tasks/{task}", headers=WAIT).json()
    expect(ended["status"] == "completed", ended)
    return ended


def _too_many(server: Capped) -> Figure:
    gate = Gate()
    with _answering(server, lambda request: says(gate, "Done.")):
        with server.cost() as cost:
            tasks = _queue(server, 40)
            eventually(lambda: len(server.model.requests) >= 20, "20 tasks to start")
        states = Counter(task["status"] for task in server.bench.get("/tasks?limit=40")["results"])
        expect(states == {"running": 20, "queued": 20}, states)
        gate.open()
        for task in tasks:
            _ended(server, task)
    return server.refusal("40 tasks at once, which all complete later", "20 run and 20 queue", cost)


def _group(server: Capped, count: int) -> dict[str, Cost]:
    with _answering(server, lambda request: says("Done.")), server.cost() as cost:
        for task in _queue(server, count):
            _ended(server, task)
    return {"2 tasks at once": cost}


def _spawn(text: str) -> Reply:
    return calls("spawn_task", agent="Boss", input=text, title=text)


def _nested(server: Capped, boss: str, depth: int) -> tuple[str, Cost]:
    """Each task starts the next. Gives all that the model was told of that."""
    results = []

    def respond(request: ReceivedRequest) -> Reply:
        level = int(request.items[0]["content"])
        results.extend(item["output"] for item in request.items if "output" in item)
        return _spawn(str(level + 1)) if len(request.items) == 1 and level < depth else says("Done.")

    with _answering(server, respond), server.cost() as cost:
        _ended(server, server.bench.post("/tasks", agent=boss, input="1")["id"])
    levels = {request.items[0]["content"] for request in server.model.requests}
    expect(len(levels) == depth or "deep" in "".join(results), levels)
    return "".join(results), cost


def _woken(server: Capped, boss: str, count: int, unmeasured: int = 0) -> tuple[dict[str, Any], Cost]:
    """Each run starts a task, which ends once the session is idle, and so wakes it. Gives the last run."""
    session, gates = server.new_session(boss), [Gate() for _ in range(count)]
    unspawned, unheld = iter(range(count)), iter(gates)

    def respond(request: ReceivedRequest) -> Reply:
        if request.items[0]["content"] != "Go":
            return says(next(unheld), "Done.")
        number = None if "output" in request.items[-1] else next(unspawned, None)
        return says("Waiting.") if number is None else _spawn(f"Task {number}")

    with _answering(server, respond):
        runs = _runs(server, session, gates)
        list(islice(runs, unmeasured))
        with server.cost() as cost:
            *_, run = runs
    expect(len(server.bench.get(f"/sessions/{session}/runs")["results"]) == min(count, 11) + 1, run)
    return run, cost


def _runs(server: Capped, session: str, gates: list[Gate]) -> Iterator[dict[str, Any]]:
    """That of the person's message, and one for each task that is let end, until one fails."""
    yield (run := server.bench.api.post(f"/sessions/{session}/runs", json=GO, headers=WAIT).json())
    for gate in gates:
        gate.wait_reached()
        (task,) = server.bench.get(f"/tasks?parent={session}&limit=1")["results"]
        gate.open()
        _ended(server, task["id"])  # First, so that polling adds little to the cost.
        newer = eventually(partial(_run_after, server, run), "a wake-up")
        yield (run := server.bench.api.get(f"/runs/{newer}", headers=WAIT).json())
        if run["status"] != "completed":
            return


def _run_after(server: Capped, run: dict[str, Any]) -> str | None:
    latest = server.bench.get(f"/sessions/{run['session']}")["run"]
    return None if latest == run["id"] else latest
