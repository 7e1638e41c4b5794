"""From pressing Enter in the message box to the reply's first word in the page's DOM, in Chromium.

The model answers at once, so none of the workbench's time can hide behind the model's.
"""

import itertools
import shutil
import time
from collections.abc import Iterable

import httpx
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks import model
from benchmarks.figures import Figure
from benchmarks.installs import Setting
from benchmarks.measuring import interleaved
from tests.browser.conftest import PROGRAMS
from tests.processes import Workbench

_TARGET = 50
_DELTAS = 15
_SCRIPT = f"deltas{_DELTAS}-rate50"
_HISTORY = 20
"""Earlier messages, each with its reply."""
_WATCH = """
const now = () => performance.timeOrigin + performance.now();
const replies = () => [...document.querySelectorAll("main .prose")].filter((each) => each.textContent.includes("w0"));
// In the tab's storage, since the first message of a session leads to another page.
addEventListener("keydown", ({ key }) => {
  if (key !== "Enter") return;
  sessionStorage.had = replies().length;
  sessionStorage.removeItem("shown");
  sessionStorage.pressed = now();
}, true);
new MutationObserver(() => {
  if (sessionStorage.pressed && !sessionStorage.shown && replies().length > sessionStorage.had) {
    sessionStorage.shown = now();
  }
}).observe(document, { childList: true, subtree: true, characterData: true });
"""


def measure(where: Setting) -> Iterable[Figure]:
    rounds = 2 if where.quick else 7
    with where.workbench() as bench, sync_playwright() as playwright, httpx.Client(trust_env=False) as direct:
        program = next(filter(None, map(shutil.which, PROGRAMS)))
        page = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]).new_page()
        page.add_init_script(_WATCH)
        agent = where.agent(bench, _SCRIPT)
        page.goto(bench.link)

        def empty() -> float:
            return _first_word(page, f"{bench.url}/sessions/{bench.post('/sessions', agent=agent)['id']}")

        cold = empty()
        long = _with_history(where, bench, agent)
        times = interleaved(
            {
                "model": lambda: _models_own(direct, where.model_url),
                "An empty session": empty,
                f"A session with {_HISTORY} or more earlier replies": lambda: _first_word(page, long),
                "The New page, which has the session's page to load": lambda: _first_word(
                    page, f"{bench.url}/sessions/new?agent={agent}"
                ),
            },
            rounds,
            warm_up=0,
        )
    own = times.pop("model")
    yield Figure("The model's own time to its first word", f"{own:.1f} ms")
    for what, taken in itertools.chain(times.items(), [("The first message after a start (one sample)", cold)]):
        yield Figure(what, f"{taken - own:.0f} ms more", f"at most {_TARGET} ms", taken - own <= _TARGET)


def _with_history(where: Setting, bench: Workbench, agent: str) -> str:
    """The address of its page."""
    session = bench.post("/sessions", agent=where.agent(bench, "deltas100"))["id"]
    for _ in range(_HISTORY):
        bench.api.post(f"/sessions/{session}/runs", json={"input": "Go"}, headers={"Prefer": "wait=60"})
    bench.api.patch(f"/sessions/{session}", json={"agent": agent}).raise_for_status()
    return f"{bench.url}/sessions/{session}"


def _first_word(page: Page, url: str) -> float:
    """Milliseconds, by the browser's clock."""
    page.goto(url)
    endings = page.locator("#transcript .ending").count()
    page.get_by_role("textbox", name="Message").fill("Go")
    page.wait_for_timeout(300)  # A person types for longer, and the page has loaded by then.
    page.keyboard.press("Enter")
    page.wait_for_timeout(300)  # Playwright's looking for the reply would compete with the page's drawing of it.
    expect(page.locator("#transcript .ending")).to_have_count(endings + 1)
    expect(page.locator("#transcript .prose").last).to_have_text("".join(model.answer(_DELTAS)))
    return float(page.evaluate("sessionStorage.shown - sessionStorage.pressed"))


def _models_own(client: httpx.Client, url: str) -> float:
    started, taken = time.perf_counter(), None
    with client.stream("POST", f"{url}/responses", json={"model": _SCRIPT, "input": "Go", "stream": True}) as reply:
        for line in reply.iter_lines():
            if line == "event: response.output_text.delta":
                taken = time.perf_counter() - started
                break
    if taken is None:
        raise AssertionError("The model sent no word.")
    return taken * 1000
