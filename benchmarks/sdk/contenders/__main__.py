"""A contender's process: for each line of work that it reads, it writes one of what came out and what that cost."""

import asyncio
import gc
import importlib
import json
import sys
import time
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import Run, sums


async def serve(name: str, url: str) -> None:
    build = cache(partial(importlib.import_module(f"{__package__}.{name}").build, url))
    for line in sys.stdin:
        model, runs = json.loads(line)
        print(json.dumps(await work(build(model), runs)), flush=True)
        gc.collect()  # So that no round pays for the one before it.
        print(flush=True)


async def work(run: Run, runs: int) -> dict[str, Any]:
    sums.clear()
    before = time.process_time()
    results = await asyncio.gather(*(run() for _ in range(runs)))
    after = time.process_time()
    return {
        "cpu": after - before,
        "cpu_since_start": after,
        "ended": time.monotonic(),
        "peak_memory": peak_memory(),
        "python": sys.version,
        "sums": sums,
        "results": results,
    }


def peak_memory() -> float:
    """MiB. Not from getrusage, which counts the process that this one was forked from."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def confine(url: str) -> None:
    """Refuses, and reports, any connection but to the model. It slows Python, so it is not for a timed process."""
    model = urlsplit(url)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("socket.connect", "socket.getaddrinfo"):
            return
        host, port = (arguments[1] if event == "socket.connect" else arguments)[:2]
        if (host.decode() if isinstance(host, bytes) else host, port) != (model.hostname, model.port):
            print(json.dumps({"reached_for": repr(host)}), flush=True)  # The library may swallow the error.
            raise PermissionError(f"Only the model may be reached, not {host!r}.")

    sys.addaudithook(watch)


if __name__ == "__main__":
    name, url, *flags = sys.argv[1:]
    if "--confined" in flags:
        confine(url)
    asyncio.run(serve(name, url))
