from collections.abc import Sequence
from typing import Protocol


class Chooser(Protocol):
    """Picks among options that all would do, as a bandit does from past outcomes.

    A strategy that used one names the choice in its decision's data, as `{"choice": ..., "option": ...}`. That is how
    an outcome finds the options to credit.
    """

    async def choose(self, choice: str, options: Sequence[str]) -> str: ...
