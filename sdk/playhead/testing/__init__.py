"""A scripted model server on loopback, for testing agents through the real client, parser and loop."""

from playhead.testing.replies import Gate, Reply, calls, drops, errors, fails, raw, says, thinks, uses
from playhead.testing.server import ReceivedRequest, ScriptedServer

__all__ = [
    "Gate",
    "ReceivedRequest",
    "Reply",
    "ScriptedServer",
    "calls",
    "drops",
    "errors",
    "fails",
    "raw",
    "says",
    "thinks",
    "uses",
]
