"""What a cycle tells people beside its decision."""

from collections.abc import Sequence

from burnish.agents.evaluation import Trial
from burnish.cases.case import case_from_turn
from burnish.cases.clustering import Embedder
from burnish.core.session import Session
from burnish.optimize.teacher import Lesson
from burnish.scoring.causes import Cluster, failure_clusters
from burnish.scoring.report import QualityReport, failures
from burnish.scoring.verdict import Verdict


def clusters(
    judged: Sequence[tuple[Session, Verdict]], lessons: Sequence[Lesson], trials: Sequence[Trial], embedder: Embedder
) -> list[Cluster]:
    """A session alone seldom shows why it failed, so the teacher's finding counts over the judge's."""
    found = {trial.case.content_hash: trial.verdict.cause for trial in trials if _rightly_declined(trial)}
    found |= {lesson.case.content_hash: lesson.cause for lesson in lessons}

    def with_cause(session: Session, verdict: Verdict) -> Verdict:
        if (index := verdict.failed_turn) is None or not session.turns[index].user.strip():
            return verdict
        cause = found.get(case_from_turn(session, index).content_hash)
        return verdict.model_copy(update={"cause": cause or verdict.cause})

    verdicts = [with_cause(session, verdict) for session, verdict in judged]
    return failure_clusters(failures([session for session, _ in judged], verdicts), embedder)


def with_gaps(known: Sequence[str], trials: Sequence[Trial]) -> list[str]:
    """`known`, and the questions that these trials rightly declined."""
    return list(dict.fromkeys([*known, *(trial.case.question for trial in trials if _rightly_declined(trial))]))


def _rightly_declined(trial: Trial) -> bool:
    return bool(trial.passed and trial.verdict.cause)


def why_nothing_was_taught(sessions: Sequence[Session], quality: QualityReport, lessons: Sequence[Lesson]) -> str:
    calls = [
        *(call for lesson in lessons for call in lesson.tool_calls),
        *(call for session in sessions for call in session.tool_calls),
    ]
    if withheld := sorted({call.name for call in calls if call.withheld}):
        return (
            f"The teacher has nothing to teach from, because it may not run {', '.join(withheld)}. "
            "Add each tool that changes nothing to read_only_tools in the config. "
            "A call that holds a redacted value never runs."
        )
    if lessons:
        return f"The teacher found a verified answer for none of {len(lessons)} failures."
    if quality.unscored:
        reason = next(verdict.reason for verdict in quality.verdicts if verdict.passed is None)
        return f"No failure to learn from; {quality.unscored} of {quality.sessions} sessions are unscored. {reason}"
    return "No failure that a prompt can fix fell on the development side."
