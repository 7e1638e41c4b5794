"""Replies that real servers sent, checked against what the vendor's own client made of them."""

import json
import os
from pathlib import Path

import httpx
import pytest

from playhead import ModelSettings, TextDelta, errors, items
from playhead.models import Listener, OpenAI, Retry
from playhead.prompt import ContextItem, Prompt, Setup

ROOT = Path(os.environ["PLAYHEAD_RECORDED"]) if os.environ.get("PLAYHEAD_RECORDED") else None
FOLDERS = sorted([*ROOT.glob("openai/*/"), *ROOT.glob("local/*/responses/*/")]) if ROOT else [None]
ERRORS = {
    "error_400_context": errors.ContextOverflowError,
    "context_overflow": errors.ContextOverflowError,
    "error_401": errors.AuthError,
    "error_in_stream_quota": errors.QuotaError,
    "unknown_model": errors.ModelNotFoundError,
}

pytestmark = pytest.mark.skipif(not ROOT, reason="Set PLAYHEAD_RECORDED to the folder of recorded provider replies.")


class Preview(Listener):
    text = ""

    def delta(self, delta):
        self.text += delta.text if isinstance(delta, TextDelta) else ""


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


async def play(folder, size, limit, preview):
    meta, body = read(folder, "meta"), next(folder.glob("response.*")).read_bytes()

    async def chunks():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    # Not over a socket, which would join the bytes into larger chunks again.
    response = httpx.Response(meta["status"], headers={"content-type": meta["content_type"]}, content=chunks())
    transport = httpx.MockTransport(lambda request: response)
    model = OpenAI("m", base_url="http://recorded.invalid/v1", transport=transport, retry=Retry(attempts=1))
    setup = Setup(settings=ModelSettings(max_output_tokens=limit))
    generation = await model.generate(Prompt(setup, [ContextItem("e", items.user_message("Hi"))]), preview)
    assert generation.response == body
    return generation


def from_closing_event(folder):
    """The vendor's client cannot read llama.cpp's text streams, so their closing event is the reference."""
    lines = (folder / "response.sse").read_text().splitlines()
    response = json.loads([line for line in lines if "response.completed" in line][-1].removeprefix("data:"))
    output, usage = response["response"]["output"], response["response"]["usage"]
    return {
        "text": "".join(part["text"] for item in output for part in item["content"]),
        "item_types": [item["type"] for item in output],
        "cached_input_tokens": usage["input_tokens_details"]["cached_tokens"],
        **usage,
    }


def test_the_recordings_are_where_the_variable_says():
    assert FOLDERS


@pytest.mark.parametrize("size", [2**30, 1], ids=["whole", "bytewise"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder and str(folder.relative_to(ROOT)))
async def test_a_recorded_reply_is_read_as_the_vendor_reads_it(folder, size):
    expected, preview = read(folder, "expected"), Preview()
    limit = (read(folder, "request") or {}).get("max_output_tokens")
    if "error" in expected:
        with pytest.raises(errors.ModelError) as raised:
            await play(folder, size, limit, preview)
        assert type(raised.value) is ERRORS.get(folder.name, errors.BadRequestError)
        assert expected["error"]["message"].split(" - ", 1)[-1] in str(raised.value)
        return
    if "sdk_failure" in expected:
        expected = from_closing_event(folder)

    generation = await play(folder, size, limit, preview)
    output, usage = generation.output, generation.usage

    def of(kind):
        return [item for item in output if item["type"] == kind]

    assert [item["type"] for item in output] == expected["item_types"]
    assert "".join(map(items.text_of, of("message"))) == preview.text == (expected.get("refusal") or expected["text"])
    assert [
        {"id": call["call_id"], "name": call["name"], "arguments": items.parse_arguments(call)}
        for call in of("function_call")
    ] == expected.get("tool_calls", [])
    # OpenAI encrypts reasoning afresh for the closing event, which its client reads, so only the count can agree.
    assert sum(bool(item.get("encrypted_content")) for item in output) == len(expected.get("signatures", []))
    thought = "".join(map(items.text_of, of("reasoning")))
    assert thought.replace("\n", "") == expected.get("reasoning_text", "").replace("\n", "")
    assert (usage.input_tokens, usage.output_tokens) == (expected["input_tokens"], expected["output_tokens"])
    assert usage.cached_tokens == expected["cached_input_tokens"]
    assert usage.reasoning_tokens == (expected.get("reasoning_tokens") or 0)
    assert generation.cut_off == ("max_output_tokens" if limit and expected["output_tokens"] >= limit else None)


async def test_reasoning_and_its_call_go_back_exactly_as_openai_accepted_them():
    generation = await play(ROOT / "openai/reasoning_tool_call", 2**30, None, Preview())
    model = OpenAI("m", api_key="k")
    parts, _ = model.encode(Prompt(Setup(), [ContextItem("e", item, model.family, "g") for item in generation.output]))

    ours = json.loads(b"".join(part.data for part in parts))["input"]
    accepted = read(ROOT / "openai/reasoning_tool_call_followup", "request")["input"][1:3]
    assert ours == accepted
