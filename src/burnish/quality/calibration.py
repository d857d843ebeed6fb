"""How far a judge agrees with people, and what that means for the quality that it reports."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from burnish.quality.judge import Judge
from burnish.quality.statistics import Rate
from burnish.quality.verdict import Verdict
from burnish.records import Record
from burnish.sessions.record import Label, Session

Interval = tuple[float, float]
_PASSING = {"usefulness": "meaningful", "grounding": "grounded"}
_DRAWS = 20_000
# Jeffreys' prior, which keeps an interval open when a count is zero.
_PRIOR = 0.5


class Confusion(Record):
    true_passes: int
    false_fails: int
    false_passes: int
    true_fails: int


class Agreement(Record):
    """A figure is None when the labels cannot give it, as when people failed nothing."""

    scored: int
    unscored: int
    balanced_accuracy: float | None
    kappa: float | None
    false_pass_rate: float | None
    """Of the sessions that people failed, the share that the judge passed."""
    false_fail_rate: float | None
    intervals: dict[str, Interval]
    confusion: Confusion


class Calibration(Agreement):
    """Agreement on pass or fail, where each session counts only the aspects that its label has."""

    judge: str
    aspects: dict[str, Agreement]
    disagreements: list[Verdict]


class Correction(Record):
    labelled: int
    aspects: list[str]
    """What the labels cover. The estimate is the share of sessions that people would pass on these."""
    quality: float | None = None
    interval: Interval | None = None
    reason: str | None = None
    """Why there is no estimate."""


def labelled(sessions: Iterable[Session]) -> list[Session]:
    return [session for session in sessions if _aspects(session)]


async def calibrate(judge: Judge, sessions: Sequence[Session]) -> Calibration:
    asks_usefulness = any("usefulness" in _aspects(session) for session in sessions)
    return calibration(sessions, await judge.judge_all(sessions, grounding_only=not asks_usefulness), judge.name)


def calibration(sessions: Sequence[Session], verdicts: Sequence[Verdict], judge: str) -> Calibration:
    rows = [(session.label, verdict, _aspects(session)) for session, verdict in zip(sessions, verdicts, strict=True)]
    outcomes = [(_passes(label, aspects), _passes(verdict, aspects)) for label, verdict, aspects in rows]
    by_aspect = {
        aspect: [
            (_passes(label, [aspect]), _passes(verdict, [aspect])) for label, verdict, has in rows if aspect in has
        ]
        for aspect in _PASSING
    }
    return Calibration(
        **dict(agreement(outcomes)),
        judge=judge,
        aspects={aspect: agreement(pairs) for aspect, pairs in by_aspect.items() if pairs},
        disagreements=[
            verdict for verdict, (truth, said) in zip(verdicts, outcomes, strict=True) if said not in (truth, None)
        ],
    )


def agreement(outcomes: Sequence[tuple[bool | None, bool | None]]) -> Agreement:
    """Each outcome is whether people passed a session, and whether the judge did."""
    counts = _counts(outcomes)
    with np.errstate(invalid="ignore"):
        figures = {name: float(value) for name, value in _figures(*np.array(counts, dtype=float)).items()}
    known = {name: value for name, value in figures.items() if not np.isnan(value)}
    drawn = _figures(*_plausible(counts))
    return Agreement(
        **{name: known.get(name) for name in figures},
        scored=sum(counts),
        unscored=len(outcomes) - sum(counts),
        intervals={name: _interval(drawn[name], value) for name, value in known.items()},
        confusion=Confusion(**dict(zip(Confusion.model_fields, counts, strict=True))),
    )


def correction(judged: Rate, sessions: Sequence[Session], verdicts: Sequence[Verdict]) -> Correction:
    """Rogan and Gladen's estimate. Its interval carries the uncertainty of the rate and of both error rates."""
    pairs = zip(sessions, verdicts, strict=True)
    counts = _counts([(_passes(session.label, _aspects(session)), verdict.passed) for session, verdict in pairs])
    aspects = sorted({aspect for session in sessions for aspect in _aspects(session)})
    empty = Correction(labelled=sum(counts), aspects=aspects)
    if judged.value is None:
        return empty.model_copy(update={"reason": "No session was scored."})
    if not sum(counts[:2]) or not sum(counts[2:]):
        return empty.model_copy(update={"reason": "The scored labels must include both passes and failures."})
    seen, drawn = _figures(*counts), _figures(*_plausible(counts))
    if _interval(drawn["balanced_accuracy"], seen["balanced_accuracy"])[0] <= 0.5:
        return empty.model_copy(update={"reason": "The labels do not show that the judge is better than chance."})

    def corrected(rate: Any, errors: dict[str, Any]) -> Any:
        skill = np.maximum(2 * errors["balanced_accuracy"] - 1, 1e-9)
        return np.clip((rate - errors["false_pass_rate"]) / skill, 0, 1)

    passes, fails = _plausible([judged.passed, judged.scored - judged.passed], seed=1)
    quality = float(corrected(judged.value, seen))
    interval = _interval(corrected(passes / (passes + fails), drawn), quality)
    if interval[0] == interval[1]:
        reason = "The judge's errors on the labels cannot explain this rate. Label sessions that are more like these."
        return empty.model_copy(update={"reason": reason})
    return empty.model_copy(update={"quality": quality, "interval": interval})


def _aspects(session: Session) -> list[str]:
    return [aspect for aspect in _PASSING if getattr(session.label, aspect, None)]


def _passes(opinion: Label | Verdict | None, aspects: list[str]) -> bool | None:
    given = {aspect: getattr(opinion, aspect) for aspect in aspects}
    return None if None in given.values() else given.items() <= _PASSING.items()


def _counts(outcomes: Sequence[tuple[bool | None, bool | None]]) -> list[int]:
    """In the order of Confusion's fields."""
    counted = Counter(outcomes)
    return [counted[truth, said] for truth in (True, False) for said in (True, False)]


def _figures(true_passes: Any, false_fails: Any, false_passes: Any, true_fails: Any) -> dict[str, Any]:
    """From counts, or from arrays of them."""
    good, bad = true_passes + false_fails, false_passes + true_fails
    by_chance = good * (false_fails + true_fails) + bad * (true_passes + false_passes)
    return {
        "balanced_accuracy": (true_passes / good + true_fails / bad) / 2,
        "kappa": 2 * (true_passes * true_fails - false_fails * false_passes) / by_chance,
        "false_pass_rate": false_passes / bad,
        "false_fail_rate": false_fails / good,
    }


def _plausible(counts: list[int], seed: int = 0) -> Any:
    """For each count, draws from the posterior of its share. The same counts always give the same draws."""
    return np.random.default_rng(seed).dirichlet(np.add(counts, _PRIOR), _DRAWS).T


def _interval(draws: Any, estimate: float) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return min(round(float(low), 4), estimate), max(round(float(high), 4), estimate)
