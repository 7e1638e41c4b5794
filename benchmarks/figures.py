from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One row of a report. A wrong result is never a figure: it raises, and ends the run."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


def table(figures: Iterable[Figure]) -> str:
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [f"| {each.what} | {each.measured} | {each.target} | {verdicts[each.met]} |" for each in figures]
    return "\n".join(["| What | Measured | Target | |", "|---|---|---|---|", *rows])
