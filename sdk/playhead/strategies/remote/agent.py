"""An agent with no model of its own: a strategy sends each message on, and gives what comes back as the answer."""

from collections.abc import Sequence
from typing import Any

from playhead import items
from playhead.agent import Agent
from playhead.delegation import slug
from playhead.entries import RUNTIME, CallSuspended, Decided
from playhead.errors import ConfigError, FatalToolError, ModelError
from playhead.generation import Generation
from playhead.model import Listener, Model
from playhead.prompt import ContextItem, Prompt
from playhead.strategies.remote.peer import Peer
from playhead.strategies.remote.sending import Send, cancel, known
from playhead.strategies.remote.task import Task
from playhead.strategy import Answered, Strategy, Turn

_APPLY = (
    "approval_mode",
    "pause_expiry",
    "guardrails",
    "guardrails_first",
    "budget",
    "middleware",
    "span_processors",
    "ref",
)
_BACKGROUND = 32_000
"""Characters of the conversation that go before the latest message."""


class RemoteAgent(Agent):
    """It goes wherever an agent does: in `handoffs`, as a tool, as a task's agent, or run by itself."""

    def __init__(self, peer: Peer | str, *, name: str, **options: Any) -> None:
        for option in options.keys() - _APPLY:
            raise ConfigError(f"A remote agent has its own {option}. It takes only: {', '.join(_APPLY)}.")
        relay = _Relay(peer if isinstance(peer, Peer) else Peer(peer), name)
        super().__init__(name=name, model=_NoModel(), strategies=[relay], **options)


class _NoModel(Model):
    name = "remote"

    async def generate(self, prompt: Prompt, listener: Listener) -> Generation:
        raise ModelError("This is a remote agent, which has no model to call here.")


class _Relay(Strategy):
    name = "remote"

    def __init__(self, peer: Peer, agent: str) -> None:
        self._peer, self._agent = peer, agent
        self._send = Send(peer, self, f"send_to_{slug(agent)}")
        self.tools = [self._send]

    async def before_turn(self, turn: Turn) -> None:
        own = [each for each in turn.results(whole_run=True) if each.tool == self._send.name]
        is_open = bool(own) and turn.decisions[-1].kind != "answer"
        await (self._go_on(turn, own[-1]) if is_open else self._begin(turn))

    async def before_answer(self, turn: Turn, answer: str) -> None:
        if any(source.is_request for source in self._unseen(turn)):  # It came while the remote agent was at work.
            await self._begin(turn)

    async def _begin(self, turn: Turn) -> None:
        unseen, taken = self._unseen(turn), self._latest(turn, "taken")
        if not unseen:
            raise FatalToolError(f"There is no message for {self._agent} to answer.")
        if taken and known(taken, "task") and not self._was_answered(turn, taken):
            await cancel(self._peer, known(taken, "task"))  # Its run was withdrawn or stopped while it waited.
        attached = " ".join(source.entry for source in unseen if source.files)
        data = {"context": known(taken, "context"), "through": unseen[-1].entry, "attached": attached}
        await self._order(turn, _as_text(unseen), data)

    async def _order(self, turn: Turn, text: str, data: dict[str, str]) -> None:
        await turn.decide("send", f"For {self._agent}.", data=data, call=(self._send.name, {"message": text}))

    async def _go_on(self, turn: Turn, last: Answered) -> None:
        result, taken = last.result, turn.decision("taken", last.call.id)
        through = known(turn.decision("send"), "through")
        if result.outcome != "ok":
            if known(taken, "task"):
                await cancel(self._peer, known(taken, "task"))
            raise FatalToolError(f"{self._agent} gave no answer. {result.output}")
        if result.by_person and _waited_for(turn, last.call.id) == "input":
            data = {"context": known(taken, "context"), "task": known(taken, "task"), "through": through}
            await self._order(turn, result.output, data)
            return
        text = result.output if result.by_person else await self._answer(last.call.id, known(taken, "task"))
        data = {"through": through, "session": turn.session, "agent": self._agent}
        await turn.answer(text, why=f"{self._agent} answers.", data=data)

    async def _answer(self, call: str, id: str) -> str:
        if (task := self._send.finished.pop(call, None)) is None:  # The run has come to another process since.
            if not id:
                raise FatalToolError(f"The answer of {self._agent} was lost before it could be stored.")
            try:
                async with self._peer.open() as line:
                    (task := Task()).take(await line.look(id))
            except ModelError as error:
                raise FatalToolError(str(error)) from None
        return self._peer.scrubbed(task.output or task.message)

    def _latest(self, turn: Turn, kind: str) -> Decided | None:
        """With this agent and in this session. A fork starts afresh, or the two would share the remote's memory."""
        calls = {source.entry for source in turn.history if source.item.get("name") == self._send.name}
        mine = (
            each for each in reversed(turn.decisions) if each.kind == kind and known(each, "session") == turn.session
        )
        return next((each for each in mine if each.about in calls or known(each, "agent") == self._agent), None)

    def _was_answered(self, turn: Turn, taken: Decided) -> bool:
        answer = self._latest(turn, "answer")
        return answer is not None and turn.decisions.index(answer) > turn.decisions.index(taken)

    def _unseen(self, turn: Turn) -> Sequence[ContextItem]:
        """The messages since the last one that it has answered, without that answer.

        What strategies added, such as notes and passages, was for another agent's model, and stays on this server.
        """
        said = (source for source in turn.history if not items.added_by(source.item))
        messages = [source for source in said if items.kind_of(source.item) == "message"]
        through = known(self._latest(turn, "answer"), "through")
        if (seen := next((n for n, source in enumerate(messages) if source.entry == through), None)) is None:
            return messages
        own = next((source for source in messages[seen + 1 :] if source.family == RUNTIME), None)
        return [source for source in messages[seen + 1 :] if source is not own]


def _waited_for(turn: Turn, call: str) -> str:
    waits = (entry for entry in reversed(turn.entries) if isinstance(entry, CallSuspended) and entry.call == call)
    return next((wait.reason for wait in waits), "")


def _as_text(messages: Sequence[ContextItem]) -> str:
    if len(messages) == 1:
        return items.text_of(messages[0].item)
    *earlier, last = (f"{'Assistant' if each.family else 'User'}: {items.text_of(each.item)}" for each in messages)
    return "\n\n".join(["The conversation so far:", "\n\n".join(earlier)[-_BACKGROUND:], last])
