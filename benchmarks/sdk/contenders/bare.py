"""The floor: Playhead's transport and JSON library, with no record, no checks and no care for errors."""

import ssl
from collections.abc import AsyncIterator
from typing import Any

import httpx
import orjson
from httpx_aiohttp import AiohttpTransport

from . import INSTRUCTIONS, QUESTION, Run, add

_INTEGER = {"type": "integer"}
_PARAMETERS = {"type": "object", "properties": {"a": _INTEGER, "b": _INTEGER}, "required": ["a", "b"]}
_TOOL = {"type": "function", "name": "add", "description": add.__doc__, "parameters": _PARAMETERS}


def build(url: str, model: str) -> Run:
    transport = AiohttpTransport(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), limits=httpx.Limits(max_connections=None))
    client = httpx.AsyncClient(transport=transport, headers={"content-type": "application/json"}, timeout=300)

    async def events(items: list[dict[str, Any]]) -> AsyncIterator[dict[str, Any]]:
        body = {"model": model, "instructions": INSTRUCTIONS, "tools": [_TOOL], "input": items, "stream": True}
        async with client.stream("POST", f"{url}/responses", content=orjson.dumps(body)) as response:
            rest = b""
            async for chunk in response.raise_for_status().aiter_raw():
                *whole, rest = (rest + chunk).split(b"\n\n")
                for event in whole:
                    yield orjson.loads(event.partition(b"data: ")[2])

    async def run() -> tuple[list[str], str]:
        items, deltas = [{"role": "user", "content": QUESTION}], []
        while True:
            async for event in events(items):
                if event["type"] == "response.output_text.delta":
                    deltas.append(event["delta"])
            (item,) = event["response"]["output"]
            if item["type"] == "message":
                return deltas, item["content"][0]["text"]
            output = await add(**orjson.loads(item["arguments"]))
            items += [item, {"type": "function_call_output", "call_id": item["call_id"], "output": output}]

    return run
