"""How the apps above this one take part in checks. Each adds its own at start-up."""

from collections.abc import Callable, Sequence

from apps.agents.models import Revision
from apps.inspector.models import Sample
from playhead.entries import Decided

alternatives: list[Callable[[Revision], Sequence[Decided]]] = []
"""Decisions of which a session would get any one, each naming its `choice` and `option`.

A check samples every case with each, through the `shape` of the strategy that it names.
"""
judged: list[Callable[[Sample], None]] = []
"""Given a case's sample, in the transaction that stores it."""
