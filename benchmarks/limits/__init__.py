"""Each limit under a cap on the server's memory: input far past it, and a usual size against ten times that."""

from collections.abc import Iterable

from benchmarks.figures import Figure
from benchmarks.installs import Setting
from benchmarks.limits import attachments, bodies, outputs, pages, replies, runs, tasks
from benchmarks.limits.capped import capped


def measure(where: Setting) -> Iterable[Figure]:
    with capped(where) as server:
        yield server.show_that_the_cap_bites()
        for family in (bodies, attachments, replies, outputs, pages, runs, tasks):
            yield from family.measure(server)
