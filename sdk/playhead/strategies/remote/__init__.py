"""Agents on other servers, reached by A2A."""

from playhead.strategies.remote.agent import RemoteAgent
from playhead.strategies.remote.peer import Card, Peer

__all__ = ["Card", "Peer", "RemoteAgent"]
