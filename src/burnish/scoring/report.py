"""The quality of a batch of sessions."""

from collections.abc import Sequence

from pydantic import Field

from burnish.core.config import Limits
from burnish.core.records import StoredV2, is_empty
from burnish.core.session import Session
from burnish.scoring.causes import Failure
from burnish.scoring.combining import is_a_crash
from burnish.scoring.metrics import Metrics, operational_metrics
from burnish.scoring.statistics import Rate, pass_rate
from burnish.scoring.verdict import OUTCOMES, Verdict

_LEAST_SCORED_SHARE = 0.9


class QualityReport(StoredV2):
    sessions: int
    scored: int
    unscored: int
    quality: float | None
    interval: tuple[float, float] | None
    metrics: Metrics
    verdicts: list[Verdict]
    faults_only: bool = Field(default=False, exclude_if=is_empty)
    """No judge was named, so the rules only looked for faults. The figure is of labels, signals and crashes."""

    @property
    def rate(self) -> Rate:
        return _rate(self.verdicts, self.faults_only)

    def shortfall(self, least: float, unread: int = 0) -> str | None:
        """Why this does not show a quality of `least`. `unread` records count as sessions with no verdict."""
        if self.quality is None or self.interval is None:
            return "there is no quality figure"
        if self.quality < least:
            return f"the quality is {self.quality:.1%}"
        total = self.sessions + unread
        # Where only some users leave a rating, the rated sessions are a sample, and nothing has gone wrong.
        unrated = sum(_known(each) is None if self.faults_only else not each.scores for each in self.verdicts)
        sampled = total - (unrated if self.interval[0] >= least else 0)
        if self.scored >= _LEAST_SCORED_SHARE * sampled or self.rate.passed >= least * total:
            return None
        return f"only {self.scored:,} of {total:,} sessions have a verdict, and the rest could bring it lower"


def _rate(verdicts: Sequence[Verdict], faults_only: bool) -> Rate:
    # With no label or signal, only crashes would be counted, and those are no fair sample.
    if faults_only and all(verdict.outcome is None for verdict in verdicts):
        return pass_rate(None for _ in verdicts)
    return pass_rate(_known(verdict) if faults_only else verdict.passed for verdict in verdicts)


def _known(verdict: Verdict) -> bool | None:
    """The outcome that is known without a judge: from a label, a signal or a crash."""
    return False if is_a_crash(verdict) and verdict.outcome is None else verdict.outcome


def without_the_rules_passes(verdict: Verdict) -> Verdict:
    """Makes a pass by the rules unscored, because they pass any answer without a known fault, even nonsense."""
    if not verdict.passed_by_scorers:
        return verdict
    changes = {"scores": verdict.scores_by(*OUTCOMES), "usefulness": None, "grounding": None}
    return verdict.model_copy(update=changes | ({"cause": None} if verdict.outcome is None else {}))


def quality_report(
    sessions: Sequence[Session], verdicts: Sequence[Verdict], limits: Limits, faults_only: bool = False
) -> QualityReport:
    rate = _rate(verdicts, faults_only)
    return QualityReport(
        sessions=len(sessions),
        scored=rate.scored,
        unscored=rate.unscored,
        quality=rate.value,
        interval=rate.interval,
        metrics=operational_metrics(sessions, limits),
        verdicts=list(verdicts),
        faults_only=faults_only,
    )


def failures(sessions: Sequence[Session], verdicts: Sequence[Verdict]) -> list[Failure]:
    """The turns that failed or upset their user, ready to be clustered."""
    return [
        Failure(
            id=session.session_id,
            question=session.turns[index].user,
            answer=session.turns[index].answer,
            cause=verdict.cause or "prompt",
            reason="The user's next message shows frustration." if verdict.passed else verdict.reason,
            previous_question=session.turns[index - 1].user if index else "",
        )
        for session, verdict in zip(sessions, verdicts, strict=True)
        if (index := verdict.failed_turn) is not None
    ]
