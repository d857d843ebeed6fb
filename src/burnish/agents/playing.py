"""Plays a case turn by turn: its question, its scripted turns, and then its simulated user."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from burnish.agents.attached import opening
from burnish.agents.recorder import Recorder
from burnish.agents.sandbox import Disguise, Sandbox, SandboxFailure, StandIns, changes
from burnish.agents.simulated_user import SimulatedUser, UserFailure
from burnish.cases.case import Case
from burnish.core.errors import BurnishError
from burnish.core.session import Session
from burnish.models.meter import ModelFailure
from burnish.privacy import Redactor, placeholders

_TOTALS = ("errors", "tokens", "model_requests", "latency_ms")


@dataclass
class Play:
    case: Case
    take_turn: Callable[[Case, StandIns | None, bool], Awaitable[tuple[Session, Recorder]]]
    """Given the conversation so far as a case, the stand-ins, and whether this is the first turn."""
    user: SimulatedUser | None
    redactor: Redactor | None
    session: Session | None = None
    error: BurnishError | None = None
    """A failure of the agent's model or of the simulated user's."""
    cut_short: str | None = None
    """Why a sandbox conversation ended early, when the agent is not known to be at fault."""

    async def run(self, sandbox: Sandbox | None) -> Session:
        try:
            if not sandbox:
                return await self._converse(None)
            async with sandbox.opened(self.case) as stand_ins:
                before = await stand_ins.snapshot()
                if self.redactor:
                    is_redacted = bool(placeholders([self.case.question, self.case.user_goal, self.case.user_turns]))
                    stand_ins = replace(stand_ins, disguise=Disguise(self.redactor, before, is_redacted))
                session = await self._converse(stand_ins)
                self.cut_short = _unanswered(session, stand_ins)
                if before is None or self.cut_short or not session.complete:
                    return session
                return session.model_copy(update={"changes": changes(before, await stand_ins.snapshot() or {})})
        except (UserFailure, SandboxFailure, ModelFailure) as error:
            self.error = error if isinstance(error, ModelFailure) else self.error
            so_far = self.session or Session(session_id=uuid.uuid4().hex, turns=opening(self.case))
            return so_far.model_copy(update={"complete": False, "failure": str(error)})

    async def _converse(self, stand_ins: StandIns | None) -> Session:
        case, scripted, simulated = self.case, iter(self.case.user_turns), 0
        if self.user and case.question == case.user_goal:
            case, simulated = case.model_copy(update={"question": await self.user.says(case.history, 0) or ""}), 1
        while True:
            later, recorder = await self.take_turn(case, stand_ins, self.session is None)
            self.session = session = _continued(self.session, later) if self.session else later
            self.error = recorder.error
            if recorder.ended or recorder.stopped or not session.complete:
                return session
            if (message := next(scripted, None)) is None and self.user:
                message, simulated = await self.user.says(session.turns, simulated), simulated + 1
            if message is None:
                return session
            following = {"history": session.turns, "question": message, "attachments": [], "earlier_calls": []}
            case = case.model_copy(update=following)


def _unanswered(session: Session, stand_ins: StandIns) -> str | None:
    if not (call := next((call for call in session.turns[-1].tool_calls if call.withheld), None)):
        return None
    if call.name in stand_ins and placeholders(call.args):
        return f"The sandbox's {call.name} failed on a redacted value, so the conversation ended there."
    return f"The sandbox has no stand-in for {call.name}, so it was not run and the conversation ended there."


def _continued(earlier: Session, later: Session) -> Session:
    """Joins two turns' sessions. `later` already has every turn, but its totals cover only its own."""
    totals = {name: getattr(earlier, name) + getattr(later, name) for name in _TOTALS}
    return later.model_copy(update=totals | {"started_at": earlier.started_at})
