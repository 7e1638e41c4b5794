from collections.abc import Callable, Collection
from itertools import takewhile
from typing import Any, get_args

from playhead import private
from playhead.entries import Compacted, Decided
from playhead.errors import ConfigError
from playhead.model import Model
from playhead.strategies.memory.notes import NoteStore, Scope, newest
from playhead.strategies.memory.sealing import Sealed
from playhead.strategies.memory.shelves import Shelves, listed
from playhead.strategies.memory.tools import tools_of
from playhead.strategy import Strategy, Turn

_OPENING = "Notes from earlier, which may be out of date. They need no reply."


class Memory(Strategy):
    """Gives the model the notes once in a session, and tools to write, search and forget them.

    Args:
        store: Where the notes are.
        person: Whose run it is, or a function that finds that in the caller's `context=`. Personal notes need it.
        scopes: By default the session's, and the person's if there is one.
        agent: The name under which personal notes are kept, in place of the agent's own.
        scratchpad: Finds in the caller's `context=` the session whose scratchpad is used, as a task must.
        recall: How many characters of each scope's newest notes the model is given without asking.
    """

    name = "memory"

    def __init__(
        self,
        store: NoteStore,
        *,
        person: str | Callable[[Any], str] | None = None,
        scopes: Collection[Scope] | None = None,
        agent: str | None = None,
        scratchpad: Callable[[Any], str] | None = None,
        recall: int = 4000,
    ) -> None:
        wanted = {"session", *(["personal"] if person else [])} if scopes is None else set(scopes)
        if not wanted or not wanted <= set(get_args(Scope)):
            raise ConfigError(f"The scopes of a Memory are a list of some of: {', '.join(get_args(Scope))}.")
        if "personal" in wanted and not person:
            raise ConfigError("Personal notes need to know whose they are. Give Memory a person=.")
        if not isinstance(recall, int) or recall < 0:
            raise ConfigError("The recall of a Memory is a number of characters, from 0 up.")
        ordered: tuple[Scope, ...] = ("team", "session", "personal")
        self._shelves = Shelves(store, tuple(each for each in ordered if each in wanted), person, agent, scratchpad)
        self._recall = recall
        self.tools = tools_of(self._shelves, self)

    def wrap(self, model: Model, session: str, data: Any) -> Model:
        shelves = self._shelves
        return Sealed(model, shelves.store, shelves.who(data), session) if "personal" in shelves.scopes else model

    async def before_turn(self, turn: Turn) -> None:
        shelves = self._shelves
        # Another person's fork, or another agent after a handoff, gets notes of its own.
        whose = [shelves.who(turn.data) if shelves.person else "", shelves.agent or turn.agent.name, *shelves.scopes]
        last = next((each for each in reversed(turn.decisions) if (each.data or {}).get("for") == whose), None)
        if last and await self._holds(turn, last):
            return
        found = {scope: notes for scope in shelves.scopes if (notes := await shelves.notes(turn, scope))}
        lines = {scope: listed(newest(notes, self._recall), len(notes)) for scope, notes in found.items()}
        texts = await shelves.told(turn, lines)
        await turn.decide(
            "recalled",
            f"Recalled notes: {', '.join(texts)}." if texts else "There are no notes yet.",
            data={"for": whose, "private": texts.get("personal")},
            add="\n\n".join([_OPENING, *texts.values()]) if texts else None,
        )

    async def _holds(self, turn: Turn, recalled: Decided) -> bool:
        """Not once a summary has folded it, which has cost the cache anyway, or if it was imported without its text."""
        since = list(takewhile(lambda entry: entry.id != recalled.id, reversed(turn.entries)))
        compacted = any(isinstance(entry, Compacted) for entry in since)
        if compacted and not any(each.entry == since[-1].id for each in turn.history):
            return False
        stand_in = str((recalled.data or {}).get("private"))
        return not private.is_stand_in(stand_in) or await self._shelves.unsealed(turn, stand_in) is not None
