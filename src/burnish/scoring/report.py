"""The quality of a batch of sessions."""

from collections.abc import Sequence

from burnish.core.config import Limits
from burnish.core.records import StoredV2
from burnish.core.session import Session
from burnish.scoring.causes import Failure
from burnish.scoring.metrics import Metrics, operational_metrics
from burnish.scoring.statistics import Rate, pass_rate
from burnish.scoring.verdict import Verdict


class QualityReport(StoredV2):
    sessions: int
    scored: int
    unscored: int
    quality: float | None
    interval: tuple[float, float] | None
    metrics: Metrics
    verdicts: list[Verdict]

    @property
    def rate(self) -> Rate:
        return pass_rate(verdict.passed for verdict in self.verdicts)


def quality_report(sessions: Sequence[Session], verdicts: Sequence[Verdict], limits: Limits) -> QualityReport:
    rate = pass_rate(verdict.passed for verdict in verdicts)
    return QualityReport(
        sessions=len(sessions),
        scored=rate.scored,
        unscored=rate.unscored,
        quality=rate.value,
        interval=rate.interval,
        metrics=operational_metrics(sessions, limits),
        verdicts=list(verdicts),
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
