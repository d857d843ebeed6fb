"""The search: optimizers take turns at improving the prompt, and the best candidate becomes the finalist."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from pydantic import Field

from burnish.core.errors import ReserveReached
from burnish.core.progress import log
from burnish.core.records import StoredV2
from burnish.optimize.arena import Arena, Attempt
from burnish.optimize.brief import Brief

_READ_LOGS = "Its writer read users' conversations, which can steer a model. trust_logs lifts this wait."


class Search(StoredV2):
    finalist: str | None
    attempts: list[Attempt]
    needs_a_person: list[str] = Field(default_factory=list)
    """Why the finalist may not go live unattended, even if it passes the gate."""
    answered: list[str] = Field(default_factory=list)
    """The ids of the development cases that the finalist answers rightly."""


class Optimizer(Protocol):
    @property
    def is_writer(self) -> bool:
        """Whether it shows failures to a model."""

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        """Puts candidates to `arena.challenge`, for `brief.rounds` rounds at most."""


async def search(
    optimizers: Sequence[Optimizer],
    brief: Brief,
    arena: Arena,
    finish: Callable[[Brief, Arena], Awaitable[None]] | None = None,
) -> Search:
    """Each optimizer takes its turn, from the leader that the last one left, while anything still fails.

    If that finds nothing, the writers have a second turn, in which they read users' conversations.
    """

    async def take_turns(taking: Sequence[Optimizer]) -> None:
        for optimizer in taking:
            if arena.failures:
                await optimizer.optimize(brief, arena)

    try:
        await arena.open()
        await take_turns(optimizers)
        writers = [optimizer for optimizer in optimizers if optimizer.is_writer]
        has_hidden = any(not trial.case.is_trusted for trial in arena.failures)
        if writers and has_hidden and arena.leader == brief.prompt and not arena.reads_logs:
            log.info("  Nothing came of the checked facts, so the writer now reads the conversations.")
            arena.reads_logs = True
            await take_turns(writers)
        if finish:
            await finish(brief, arena)
    except ReserveReached:
        log.info("  The search stops here, because the gate needs the rest of the budget.")
    if arena.leader == brief.prompt:
        return Search(finalist=None, attempts=arena.attempts)
    needs_a_person = [_READ_LOGS] if arena.reads_logs and not arena.trusts_logs else []
    needs_a_person += [
        f"Its writer inferred a figure in {change.written!r}. Check it, and state it in policy_path."
        for each in arena.rounds
        for lead in each.leads
        for change in lead.changes
        if lead.guesses_a_figure and change.written and change.written in arena.leader
    ]
    answered = [trial.case.id for trial in arena.trials if trial.answers_rightly]
    return Search(finalist=arena.leader, attempts=arena.attempts, needs_a_person=needs_a_person, answered=answered)
