"""What only the real server shows of the limits on bodies and on sockets' messages."""

import json
import socket
from http.client import HTTPResponse

import aiohttp
import httpx
import pytest

from playhead.testing import ScriptedServer, says
from tests.processes import PATIENCE, Workbench

LIMIT = 2000
LONG = "x" * 5 * LIMIT


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    env = {"PLAYHEAD_MAX_BODY_BYTES": str(LIMIT), "PLAYHEAD_MAX_FILE_BYTES": "400000"}
    with (
        ScriptedServer(respond=lambda request: says(LONG)) as server,
        Workbench(tmp_path_factory.mktemp("intake") / "data", env=env) as bench,
    ):
        yield bench, bench.new_session(server)


def answer_to(bench, path, *headers, body=b""):
    with socket.create_connection(("127.0.0.1", bench.port), PATIENCE) as peer:
        peer.sendall("\r\n".join([f"POST /api/v1{path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode() + body)
        assert peer.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL) == b"HTTP/1.1 413"  # And not "100 Continue".
        answer = HTTPResponse(peer)
        answer.begin()
        message = json.load(answer)["error"]["message"]
        assert peer.recv(1) == b""
        return message


def test_a_body_is_refused_before_it_has_arrived_and_also_to_a_client_that_sends_it_all_first(running):
    bench, session = running
    chunk = b"%x\r\n%b\r\n" % (LIMIT + 1, b"x" * (LIMIT + 1))
    form = "Content-Type: multipart/form-data; boundary=b"

    assert "2,000 bytes" in answer_to(bench, "/agents", f"Content-Length: {LIMIT + 1}", "Expect: 100-continue")
    assert "2,000 bytes" in answer_to(bench, "/agents", "Transfer-Encoding: chunked", body=chunk)
    assert "2,000 bytes" in answer_to(bench, "/agents", f"Content-Length: {2**25}", body=b"x" * 2**25)
    assert "10 files" in answer_to(bench, f"/sessions/{session}/runs", form, "Content-Length: 5000000")
    assert "10 files" in answer_to(
        bench, f"/sessions/{session}/runs", form, "Transfer-Encoding: chunked", body=chunk * 2500
    )


async def test_files_and_the_frames_that_show_a_reply_may_be_larger_but_not_what_a_page_sends(running):
    bench, session = running
    form = httpx.Request("POST", bench.url, files={"files": ("long.txt", b"word " * 70_000)})
    headers = {"content-type": form.headers["content-type"], "prefer": f"wait={PATIENCE}"}

    assert (
        bench.api.post(f"/sessions/{session}/runs", content=iter([form.read()]), headers=headers).json()["output"]
        == LONG
    )
    assert bench.get(f"/sessions/{session}/entries")["results"][1]["files"][0]["size"] == 350_000

    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        await browser.get(bench.link, allow_redirects=False)
        async with browser.ws_connect(f"{bench.url}/ws/sessions/{session}", origin=bench.url) as page:
            await page.send_json({"has": None})
            assert LONG in await page.receive_str(timeout=PATIENCE)
            await page.send_str(LONG)
            assert (await page.receive(PATIENCE)).data == 1009
