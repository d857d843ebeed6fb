"""Finds the failures for a move: the steps that today's model got right and the new model gets wrong."""

from burnish.agents.evaluation import Evaluator
from burnish.cases.mining import Mined, MinedFailure
from burnish.core.progress import log
from burnish.cycle.records import Trials


async def try_the_new_model(evaluator: Evaluator, prompt: str, mined: Mined) -> Trials:
    trials = await evaluator.evaluate(prompt, mined.successes, "Trying the new model")
    lost = sum(trial.passed is False for trial in trials)
    log.info("The new model fails %d of %d development steps that went well.", lost, len(trials))
    return Trials(trials=trials)


def for_the_new_model(mined: Mined, tried: Trials) -> Mined:
    cases = {case.id: case for case in mined.successes}
    failures = [
        MinedFailure(
            case=cases[trial.case.id],
            bad_answer=trial.turn.answer or "",
            cause=trial.verdict.cause,
            reason=trial.verdict.reason,
            calls=trial.turn.tool_calls,
        )
        for trial in tried.trials
        if trial.passed is False
    ]
    successes = [cases[trial.case.id] for trial in tried.trials if trial.passed]
    return mined.model_copy(update={"failures": failures, "failures_found": len(failures), "successes": successes})
