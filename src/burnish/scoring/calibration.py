"""How far a judge agrees with people, and what that means for the quality that it reports."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from burnish.core.records import Record
from burnish.core.session import PASSING, Label, Pick, Session
from burnish.scoring.panel import Panel
from burnish.scoring.picking import strata
from burnish.scoring.rubric import Rubric
from burnish.scoring.statistics import Rate
from burnish.scoring.verdict import Verdict

Interval = tuple[float, float]
Opinions = tuple[bool | None, bool | None]
"""Whether people passed a session, and whether the judge did."""
_IN_USEFULNESS = ("task", "policy")
"""The rules and a local judge give neither. Their usefulness stands for both."""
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
    weighted: bool = False
    """Some labels were picked by doubt, so the figures weigh each by how many sessions it stands for."""
    awaiting_random: int = 0
    """Scored labels that were picked by doubt, and count for nothing until a random pick has a label too."""
    balanced_accuracy: float | None
    kappa: float | None
    false_pass_rate: float | None
    """Of the sessions that people failed, the share that the judge passed."""
    false_fail_rate: float | None
    intervals: dict[str, Interval]
    confusion: Confusion
    """Plain counts, which are never weighted."""


class Calibration(Agreement):
    """Agreement on pass or fail, where each session counts only the aspects that its label has."""

    judge: str
    aspects: dict[str, Agreement]
    disagreements: list[Verdict]


class Correction(Record):
    labelled: int
    aspects: list[str]
    """What the labels cover. The estimate is the share of sessions that people would pass on these."""
    weighted: bool = False
    quality: float | None = None
    interval: Interval | None = None
    reason: str | None = None
    """Why there is no estimate."""


@dataclass(frozen=True)
class _Sample:
    """The scored labels, as a row of counts for each stratum."""

    counts: Any
    weights: Any
    weighted: bool

    @classmethod
    def of(cls, outcomes: Sequence[Opinions], picks: Sequence[Pick | None]) -> "_Sample":
        scored = [(outcome, pick) for outcome, pick in zip(outcomes, picks, strict=True) if None not in outcome]
        found = strata([pick for _, pick in scored])
        counts = [_counts([scored[member][0] for member in stratum.members]) for stratum in found]
        weights = np.array([stratum.weight for stratum in found], dtype=float)
        return cls(np.array(counts, dtype=int).reshape(-1, 4), weights, any(pick for _, pick in scored))

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def totals(self) -> Any:
        return self.weights @ self.counts

    def plausible(self) -> Any:
        """Each stratum is as uncertain as its own few labels make it, however much it weighs."""
        shares = self.weights * self.counts.sum(axis=1) / self.totals.sum()
        rows = enumerate(zip(shares, self.counts, strict=True))
        return sum(share * _plausible(row, seed=2 * number, prior=share * _PRIOR) for number, (share, row) in rows)


def labelled(sessions: Iterable[Session]) -> list[Session]:
    return [session for session in sessions if _given(session)]


async def calibrate(panel: Panel, sessions: Sequence[Session]) -> Calibration:
    """The judge is measured alone, and so is each of the owner's scorers that a label names.

    With no judge, the scorers together take its place.
    """
    aspects = _aspects(sessions)
    unlabelled = [session.model_copy(update={"label": None}) for session in sessions]
    judge = replace(panel, scorers=() if panel.judge else panel.scorers, signal=None, labelled=())
    verdicts = await judge.score_logged(unlabelled, grounding_only={"usefulness", *_IN_USEFULNESS}.isdisjoint(aspects))
    if named := [scorer for scorer in panel.scorers if scorer.name in aspects]:
        owners = await replace(judge, judge=None, rubric=Rubric(None), scorers=named).score_logged(unlabelled)
        verdicts = list(map(_with_scorers, verdicts, owners))
    return calibration(sessions, verdicts, panel.name)


def _with_scorers(judged: Verdict, owners: Verdict) -> Verdict:
    reason = owners.reason if owners.fails("owner") and judged.passed is not False else judged.reason
    return judged.model_copy(update={"scores": judged.scores | owners.scores_by("owner"), "reason": reason})


def calibration(sessions: Sequence[Session], verdicts: Sequence[Verdict], judge: str) -> Calibration:
    rows = [(_given(each), verdict, _pick(each.label)) for each, verdict in zip(sessions, verdicts, strict=True)]
    outcomes = [(all(given.values()), _passes(verdict, given)) for given, verdict, _ in rows]

    def on(aspect: str) -> Agreement:
        having = [
            (given[aspect], _scores(verdict).get(aspect), pick) for given, verdict, pick in rows if aspect in given
        ]
        return agreement([(truth, said) for truth, said, _ in having], [pick for _, _, pick in having])

    return Calibration(
        **dict(agreement(outcomes, [_pick(session.label) for session in sessions])),
        judge=judge,
        aspects={aspect: on(aspect) for aspect in _aspects(sessions)},
        disagreements=[
            verdict for verdict, (truth, said) in zip(verdicts, outcomes, strict=True) if said not in (truth, None)
        ],
    )


def agreement(outcomes: Sequence[Opinions], picks: Sequence[Pick | None] | None = None) -> Agreement:
    counts, sample = _counts(outcomes), _Sample.of(outcomes, picks or [None] * len(outcomes))
    with np.errstate(invalid="ignore"):
        figures = {name: float(value) for name, value in _figures(*sample.totals).items()}
    known = {name: value for name, value in figures.items() if not np.isnan(value)}
    drawn = _figures(*sample.plausible()) if known else {}
    return Agreement(
        **{name: known.get(name) for name in figures},
        scored=sum(counts),
        unscored=len(outcomes) - sum(counts),
        weighted=sample.weighted,
        awaiting_random=sum(counts) - sample.size,
        intervals={name: _interval(drawn[name], value) for name, value in known.items()},
        confusion=Confusion(**dict(zip(Confusion.model_fields, counts, strict=True))),
    )


def correction(judged: Rate, sessions: Sequence[Session], verdicts: Sequence[Verdict]) -> Correction:
    """Rogan and Gladen's estimate. Its interval carries the uncertainty of the rate and of both error rates."""
    pairs = zip(sessions, verdicts, strict=True)
    outcomes = [(all(_given(session).values()), verdict.passed_by_scorers) for session, verdict in pairs]
    sample = _Sample.of(outcomes, [_pick(session.label) for session in sessions])
    counts = sample.totals
    empty = Correction(labelled=sample.size, aspects=sorted(_aspects(sessions)), weighted=sample.weighted)
    if judged.value is None:
        return empty.model_copy(update={"reason": "No session was scored."})
    if sample.weighted and not sample.size:
        return empty.model_copy(update={"reason": "No label is from a random draw yet. Label more sessions."})
    if not sum(counts[:2]) or not sum(counts[2:]):
        return empty.model_copy(update={"reason": "The scored labels must include both passes and failures."})
    seen, drawn = _figures(*counts), _figures(*sample.plausible())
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


def _given(session: Session) -> dict[str, bool]:
    return session.label.scores if session.label else {}


def _aspects(sessions: Sequence[Session]) -> list[str]:
    """The names of the scores that any label has, with the built-in ones first."""
    names = {name for session in sessions for name in _given(session)}
    built_in = [name for name in (*PASSING, *_IN_USEFULNESS) if name in names]
    return [*built_in, *sorted(names.difference(built_in))]


def _pick(label: Label | None) -> Pick | None:
    return label.pick if label else None


def _scores(verdict: Verdict) -> dict[str, bool | None]:
    words = {name: getattr(verdict, name) == good if getattr(verdict, name) else None for name, good in PASSING.items()}
    return {name: score.passed for name, score in verdict.scores.items()} | words


def _passes(verdict: Verdict, aspects: Iterable[str]) -> bool | None:
    """On these scores alone. A scorer that does not apply to the session is left out."""
    scores = _scores(verdict)
    scores = dict.fromkeys(_IN_USEFULNESS, scores["usefulness"]) | scores
    said = [scores[aspect] for aspect in aspects if aspect in scores]
    return None if None in said or not said else all(said)


def _counts(outcomes: Sequence[Opinions]) -> list[int]:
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


def _plausible(counts: Sequence[int], seed: int, prior: float = _PRIOR) -> Any:
    """For each count, draws from the posterior of its share. The same counts always give the same draws."""
    return np.random.default_rng(seed).dirichlet(np.add(counts, prior), _DRAWS).T


def _interval(draws: Any, estimate: float) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return min(round(float(low), 4), estimate), max(round(float(high), 4), estimate)
