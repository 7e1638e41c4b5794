import ast
import asyncio
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from playhead import ModelSettings, errors
from playhead.entries import Entry
from playhead.testing import calls, fails, says
from tests.sdk.helpers import results

ROOT = Path(__file__).parents[2]
ARGUMENTS = {"add": {"a": 2, "b": 3}, "refund": {"order": 7}, "ask": {"question": "For how many?"}}
ARGUMENTS |= {"transfer_to_billing": {}, "researcher": {"input": "Find the invoice."}}
PRINTED = {
    "ask_a_person.py": "For how many? Four.\nBooked for four.",
    "debugging.py": "text matches /free/: 5 of 5 before, 0 of 5 after",
    "durable.py": "model: turn 3\nOrder 7 is paid, and Kim brings it at four.",
    "fallback.py": "large: rate_limited, so small takes over\nParis. (20 tokens)\nlarge: skipped",
    "learning.py": "Customers like it brief: now brief leads\nCustomers like it thorough: now thorough leads",
    "memory.py": "first: Lemon cake.\nsecond: Walnut cake.",
    "planning.py": "Paid with [4, 4, 4, 3]\nastar: completed, 4 steps",
    "knowledge.py": "dropped handbook.md, lines 5-6 (Handbook › Parking): below 0.3\nYou get 28 days",
    "recording.py": "The description of tool 'stock' changed",
    "routing.py": "[large] Suppose that it is rational.\nrouting: Set for this session: hard.",
    "reflection.py": 'Learned: In region, "eu" became "eu-west-1".\nWe have no servers on the moon.',
    "remote_agent.py": "Where to? Lyon.\nBooked a train to Lyon.",
    "sessions_and_forks.py": "trip-by-sea: Try Brittany.",
    "streaming.py": "starting again]\n(Keep it short.) Air scatters blue light most. [completed]",
    "tasks.py": "I have asked for a count.\nWoken: We have 12 boxes of tea.",
    "tracing.py": "attempt 1 failed: rate_limited",
    "tool_search.py": "Best match: track_parcel",
    "tools.py": "Left: {'tea': 10}",
    "workspace.py": "In the fork: Tea: 3",
}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def snippets(name):
    return re.findall(r"^```python\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def run_snippets(name):
    names = {}
    for snippet in snippets(name):
        outcome = eval(compile(snippet, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(outcome):
            asyncio.run(outcome)


def call_the_tool_then_answer(request):
    if request.json.get("tools") and request.items[-1].get("role") == "user":
        name = request.json["tools"][0]["name"]
        return calls(name, **ARGUMENTS[name])
    return says('{"name": "Paris", "population": 2}' if "JSON Schema" in request.text else "Done.")


def test_the_snippets_of_the_sdk_manual_run_in_order(server, monkeypatch, tmp_path):
    server.respond = call_the_tool_then_answer
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.chdir(tmp_path)
    run_snippets("sdk.md")

    given = {result for request in server.requests for result in results(request)}
    assert given == {"5", '{"refunded": 19.5}', "Four people, at eight."}


def test_the_snippet_of_the_debugging_guide_finds_the_line(server, monkeypatch, capsys):
    server.respond = lambda request: says("Sorry, hello." if "apologise" in request.text else "Hello.")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    run_snippets("debugging.md")

    assert "Instructions, line 2: 5 of 5 with it, 0 of 5 without" in capsys.readouterr().out


def test_the_snippets_of_the_wrappers_manual_run_in_order(server, monkeypatch, capsys):
    server.respond = lambda request: fails(429) if request.json["model"] == "large-model" else says("Paris.")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    run_snippets("wrappers.md")

    assert capsys.readouterr().out.splitlines() == ["rate_limited small-model", "True", "0 1", "Paris."]


def test_the_snippets_of_the_testing_guide_pass_as_one_file(tmp_path):
    source = "\n\n".join(snippets("testing.md"))
    (tmp_path / "test_guide.py").write_text(source, encoding="utf-8")
    (tmp_path / "pytest.ini").write_text("[pytest]\nasyncio_mode = auto\naddopts = -p no:django")
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    assert f"{source.count('def test_')} passed" in ran.stdout


def test_the_manual_names_every_error_entry_and_setting():
    kinds = [kind for kind in vars(errors).values() if inspect.isclass(kind) and issubclass(kind, errors.PlayheadError)]
    wanted = [f"`{k.__name__}` | `{k.code}`" for k in kinds if k not in (errors.PlayheadError, errors.ToolError)]
    wanted += [f"`{kind.__name__}`" for kind in typing.get_args(Entry)]
    wanted += [f"`{name}`" for name in ModelSettings.model_fields]
    assert [text for text in wanted if text not in page("sdk.md")] == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs_offline_without_a_warning(example, tmp_path):
    ran = subprocess.run([sys.executable, "-X", "dev", example], cwd=tmp_path, capture_output=True, text=True)
    # asyncio's debug mode remarks on slow steps, which a busy machine causes.
    complaints = [line for line in ran.stderr.splitlines() if not line.startswith("Executing <")]
    assert (ran.returncode, complaints) == (0, [])
    assert PRINTED[example.name] in ran.stdout


def test_the_snippet_of_the_compaction_manual_keeps_the_pinned_message(server, monkeypatch, capsys):
    server.respond = lambda request: says("Four trips." if "<conversation>" in request.text else "Marchez. " * 200)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    run_snippets("compaction.md")

    assert capsys.readouterr().out == "compacted Four trips.\n"


@pytest.mark.parametrize(
    ("name", "printed", "given"),
    [
        ("approvals.md", 'refund {"order": 7}\n', "Refunded order 7."),
        ("guardrails.md", "refund True\n", "refused it: That order is another customer's."),
        ("delegation.md", "billing\n", "Done."),
    ],
)
def test_the_snippets_on_control_run(server, monkeypatch, capsys, name, printed, given):
    server.respond = call_the_tool_then_answer
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    run_snippets(name)

    assert capsys.readouterr().out == printed
    assert any(result.endswith(given) for request in server.requests for result in results(request))
