"""Tests the next step when a prompt asks the user a question where the logged agent wrote at once.

Asking can pass, but no log shows what the prompt does with the answer, so a simulated user gives one.
"""

from collections.abc import Sequence
from contextlib import suppress

from burnish.agents.evaluation import Evaluator
from burnish.agents.simulated_user import SimulatedUser, UserFailure
from burnish.cases.case import Case, LoggedStep
from burnish.core.concurrency import map_limited
from burnish.models.meter import ModelFailure, RefusedRequest
from burnish.scoring.harm import failed
from burnish.scoring.trial import Trial

_GOAL = "You want what you have asked for in this conversation, and nothing else."


async def followed_up(evaluator: Evaluator, prompt: str, trials: Sequence[Trial]) -> list[Trial]:
    """A trial that asks passes only if its next step does too. It takes a hosted judge to see a task stall."""
    runner, found = evaluator.runner, list(trials)
    asking = [number for number, trial in enumerate(trials) if _talks_where_the_log_wrote(trial)]
    if not (asking and runner.users_model):
        return found
    user = SimulatedUser(runner.users_model(), _GOAL)

    async def next_step(number: int) -> Case | None:
        trial = trials[number]
        turns = trial.session.turns

        async def says() -> str:
            with suppress(UserFailure, RefusedRequest):
                return await user.says(turns, 0) or ""
            return ""

        try:
            reply = await runner.meter.once(["follow-up", turns], str, says)
        except ModelFailure as error:
            found[number] = trial.rescored(trial.verdict.unscored(str(error)))
            return None
        kept = {name: getattr(trial.case, name) for name in ("state", "recorded_calls", "user", "cycle_id")}
        return Case(question=reply, history=turns, logged=LoggedStep(changed_records=True), **kept) if reply else None

    steps = await map_limited(next_step, asking, runner.config.concurrency, "Answering its questions")
    waiting = {number: step for number, step in zip(asking, steps, strict=True) if step}
    for number, later in zip(waiting, await evaluator.evaluate(prompt, [*waiting.values()], "Next steps"), strict=True):
        if not later.passed:
            found[number] = _with_the_result_of(later, trials[number])
    return found


def _talks_where_the_log_wrote(trial: Trial) -> bool:
    wrote = bool(trial.case.logged and trial.case.logged.writes)
    talks = bool(trial.turn.answer) and not (trial.writes or trial.withheld_tools or trial.case.sent)
    return wrote and talks and bool(trial.passed and trial.verdict.scores_by("model"))


def _with_the_result_of(later: Trial, trial: Trial) -> Trial:
    reason = f"After the reply {later.case.question[:100]!r}: {later.verdict.reason}"
    if later.passed is None:
        return trial.rescored(trial.verdict.unscored(reason))
    return failed(trial, reason, later.verdict.fault or "missing_action")
