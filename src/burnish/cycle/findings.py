"""What a cycle tells people beside its decision."""

from collections.abc import Collection, Sequence

from burnish.cases.clustering import Embedder
from burnish.core.config import NO_JUDGE, Config
from burnish.core.outage import reports_an_outage
from burnish.core.session import Session
from burnish.gate.record import GateRecord
from burnish.optimize.diagnosis import Diagnosis
from burnish.optimize.teacher import Lesson
from burnish.scoring.causes import Cluster, failure_clusters
from burnish.scoring.report import QualityReport, failures
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Verdict


def clusters(
    judged: Sequence[tuple[Session, Verdict]],
    lessons: Sequence[Lesson],
    gate: GateRecord | None,
    embedder: Embedder,
) -> list[Cluster]:
    """Clusters the failures. A cause that later runs showed replaces the judge's, since one session seldom shows it."""
    live = gate.incumbent_trials if gate else []
    found = {tuple(trial.case.said_by_the_user): trial.verdict.cause for trial in live if _rightly_declined(trial)}
    answered = [trial for trial in gate.candidate_trials if trial.passed and not trial.declines] if gate else []
    found |= {tuple(trial.case.said_by_the_user): "prompt" for trial in answered}
    found |= {tuple(lesson.case.said_by_the_user): lesson.cause for lesson in lessons}

    def with_cause(session: Session, verdict: Verdict) -> Verdict:
        # An outage keeps its cause, because a later good run shows only that the tool is up again.
        if (index := verdict.failed_turn) is None or any(map(reports_an_outage, session.turns[index].tool_calls)):
            return verdict
        cause = found.get(said_by_the_user(session)[: index + 1])
        return verdict.model_copy(update={"cause": cause or verdict.cause})

    verdicts = [with_cause(session, verdict) for session, verdict in judged]
    return failure_clusters(failures([session for session, _ in judged], verdicts), embedder)


def said_by_the_user(session: Session) -> tuple[str, ...]:
    """The user's messages, in the form of `Case.said_by_the_user`, so that a session can be matched to its case."""
    return tuple(turn.user.strip() for turn in session.turns)


def with_gaps(known: Sequence[str], trials: Sequence[Trial]) -> list[str]:
    """Adds the questions that these trials rightly declined to the known knowledge gaps."""
    return list(dict.fromkeys([*known, *(trial.case.question for trial in trials if _rightly_declined(trial))]))


def _rightly_declined(trial: Trial) -> bool:
    return bool(trial.passed and trial.verdict.cause)


def why_nothing_was_taught(
    sessions: Sequence[Session], quality: QualityReport, lessons: Sequence[Lesson], diagnosis: Diagnosis, config: Config
) -> str:
    calls = [
        *(call for lesson in lessons if lesson.outcome == "withheld" for call in lesson.tool_calls),
        *(call for session in sessions for call in session.tool_calls if quality.unscored),
    ]
    if withheld := {call.name for call in calls if call.withheld} | diagnosis.withheld_tools:
        return f"The teacher has nothing to teach from, because it may not run {_to_declare(withheld, config)}"
    if lessons:
        return f"Leaving out parts of the prompt cured none of {len(lessons)} failures, and the teacher passed none."
    if quality.unscored:
        reason = next(verdict.reason for verdict in quality.verdicts if verdict.passed is None)
        return f"No failure to learn from; {quality.unscored} of {quality.sessions} sessions are unscored. {reason}"
    return "No failure to learn from fell on the development side."


def why_nothing_failed_again(reruns: Sequence[Trial]) -> list[str]:
    unscored = [trial for trial in reruns if trial.passed is None]
    count = f"{len(reruns) - len(unscored)} of the" if unscored else "all"
    return [
        f"The live prompt passed {count} {len(reruns)} failed steps when they were run again. "
        "They may have been chance, or the work of another model or prompt.",
        *([f"The rest went unscored. {unscored[0].verdict.reason}"] if unscored else []),
    ]


def why_no_candidate(diagnosis: Diagnosis, config: Config) -> list[str]:
    reasons = ["No candidate beat the live prompt on the development cases."]
    reasons += why_new_steps_go_unscored(config)
    if withheld := diagnosis.withheld_tools:
        reasons.append(f"Some changes could not be scored, because Burnish may not run {_to_declare(withheld, config)}")
    return reasons


def why_new_steps_go_unscored(config: Config) -> list[str]:
    if config.judge_model_id == NO_JUDGE and not config.scorers:
        return ["A signal or a label cannot score a step that is not in the log. Name a judge or a scorer."]
    return []


def _to_declare(tools: Collection[str], config: Config) -> str:
    unlisted = (
        "Add each tool that changes nothing to read_only_tools in the config. "
        "Any other call needs a scorer, a case or a hosted judge. "
    )
    advice = unlisted if set(tools) - set(config.read_only_tools) else ""
    return f"{', '.join(sorted(tools))}. {advice}A call that holds a redacted value never runs."
