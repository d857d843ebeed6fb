"""The old and the new prompt on the same fresh questions, which played no part in the decision."""

from collections.abc import Sequence

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.core.config import Limits
from burnish.core.records import StoredV2
from burnish.optimize.teacher import Teacher
from burnish.scoring.harm import beside
from burnish.scoring.report import QualityReport, quality_report
from burnish.scoring.trial import Trial


class Measurement(StoredV2):
    before: QualityReport
    after: QualityReport
    before_trials: list[Trial]
    after_trials: list[Trial]


async def measure(
    old: str, new: str, questions: Sequence[Case], evaluator: Evaluator, teacher: Teacher, limits: Limits
) -> Measurement:
    before, after = await teacher.settle_refusals(
        await evaluator.evaluate(old, questions, "Measuring the old prompt"),
        await evaluator.evaluate(new, questions, "Measuring the new prompt"),
    )
    after = list(map(beside, before, after))

    def report(trials: list[Trial]) -> QualityReport:
        return quality_report([trial.session for trial in trials], [trial.verdict for trial in trials], limits)

    return Measurement(before=report(before), after=report(after), before_trials=before, after_trials=after)
