import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.processes import PATIENCE, Workbench

ROOT = Path(__file__).parents[2]
API = (ROOT / "docs/api.md").read_text()
PAGES = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
SOURCE = "".join(path.read_text() for path in (ROOT / "workbench").rglob("*.py"))


def test_every_variable_is_documented_with_its_default(settings):
    read = set(re.findall(r'\b(?:text|flag|number|names)\("([A-Z_]+)"', SOURCE))
    rows = dict(re.findall(r"^\| `PLAYHEAD_(\w+)` (.*)", PAGES, re.MULTILINE))

    assert rows.keys() == read
    for name in re.findall(r'number\("(\w+)"', SOURCE):
        assert f"`{getattr(settings, name)}`" in rows[name]
    for flag in set(re.findall(r'add_argument\(\s*"--([a-z-]+)"', SOURCE)) - {"version"}:
        assert f"`--{flag}`" in rows[flag.upper().replace("-", "_")]


def test_every_route_is_documented(api):
    paths = api.read("/openapi.json")["paths"]
    served = {(method.upper(), path.removeprefix("/api/v1")) for path in paths for method in paths[path]}
    rows = re.findall(r"^\| `([A-Z ]+) (/\S+)`", PAGES, re.MULTILINE)

    documented = {(method, path) for methods, path in rows for method in methods.split()}
    assert documented == served | {("GET", "/healthz"), ("GET", "/openapi.json")}


@pytest.mark.skipif(not all(map(shutil.which, ["curl", "jq"])), reason="The walk-through needs curl and jq.")
def test_the_walk_through_ends_with_the_answer_and_its_request(tmp_path):
    _, script = re.findall(r"```sh\n(.*?)```", API, re.DOTALL)
    with Workbench(tmp_path / "data") as bench:
        env = {"PATH": bench.env["PATH"], "API": f"{bench.url}/api/v1", "TOKEN": bench.run("token").stdout.strip()}
        output = subprocess.check_output(["sh", "-eu", "-c", script], env=env, text=True, timeout=PATIENCE)

    assert "on its way" in output
    assert json.loads(output.splitlines()[-1])["input"][0]["content"] == "Where is my order 1042?"
