"""Scorers that know how a logged conversation really went: from a person's label, or from a signal."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.session import PASSING, Session
from burnish.core.text import gist
from burnish.logs.values import column_name
from burnish.scoring.scorer import Context, one_score
from burnish.scoring.verdict import PASS_MARK, Score, Verdict

_RATINGS = frozenset({"rating", "ratings", "star", "stars", "csat", "nps", "likert", "satisfaction"})


class Labels:
    name = "label"

    async def score(self, context: Context) -> Verdict | None:
        label = None if context.case else context.session.label
        if not label or label.passed is None:
            return None
        said = " and ".join(filter(None, [label.usefulness, label.grounding])) or ("good" if label.passed else "bad")
        failed = ", ".join(name for name, passed in label.scores.items() if not passed and name not in PASSING)
        reason = f"A person labelled it {said}." + (f" It fails on {failed}." if failed else "")
        return one_score(self.name, Score.of(label.passed, reason, "label"))


@dataclass(frozen=True)
class OutcomeSignal:
    name: str
    threshold: float | None = None

    @classmethod
    def of(cls, config: Config) -> "OutcomeSignal | None":
        return cls(config.outcome_signal, config.outcome_threshold) if config.outcome_signal else None

    def require_readable(self, sessions: Sequence[Session]) -> None:
        if sessions and all(self.value(session) is None for session in sessions):
            names = sorted({name[:40] for session in sessions for name in session.signals})
            others = f"They have: {', '.join(names[:10])}." if names else "They have no signals; see --signals FILE."
            raise InputError(
                f"outcome_signal is {self.name!r}, and none of the {len(sessions)} sessions has it. {others}"
            )
        for session in sessions:
            self.passes(session)
        numbers = {value for each in sessions if not isinstance(value := self.value(each), bool | None)}
        if self.threshold is None and numbers == {1} and _RATINGS.intersection(column_name(self.name).split("_")):
            raise InputError(
                f"The signal {self.name!r} is always 1, which may be one star or full marks. "
                "Set outcome_threshold, or --outcome-threshold, to the least value that passes."
            )

    async def score(self, context: Context) -> Verdict | None:
        if context.case or (passed := self.passes(context.session)) is None:
            return None
        value = self.value(context.session)
        shown = str(value).lower() if isinstance(value, bool) else f"{value:g}"
        return one_score(self.name, Score.of(passed, f"Its {self.name} is {shown}.", "signal"))

    def value(self, session: Session) -> bool | float | None:
        """The signal's value. A signals file's headings are normalized, so "CSAT" is also looked up as `csat`."""
        return session.signals.get(column_name(self.name), session.signals.get(self.name))

    def passes(self, session: Session) -> bool | None:
        if (value := self.value(session)) is None or isinstance(value, bool):
            return value
        # A scale above 1 needs a threshold, or one star out of five would pass at 0.5.
        if self.threshold is None and value > 1:
            raise InputError(
                f"The signal {self.name!r} is {value:g} in one session, so it does not run from 0 to 1. "
                "Set outcome_threshold, or --outcome-threshold, to the least value that passes."
            )
        return value >= (PASS_MARK if self.threshold is None else self.threshold)


class Repeats:
    """Gives a run the logged step's outcome if it repeats that step. Any other step gets no score."""

    name = "as_logged"

    async def score(self, context: Context) -> Verdict | None:
        logged = context.case.logged if context.case else None
        if not logged or logged.passed is None:
            return None
        if logged.call:
            is_same = [(call.name, call.args) for call in context.proposed] == [(logged.call.name, logged.call.args)]
        else:
            answer = context.session.turns[-1].answer
            is_same = bool(answer and logged.answer) and gist(answer or "") == gist(logged.answer or "")
        if not is_same:
            return None
        reason = f"It repeats the logged step, which went {'well' if logged.passed else 'badly for its user'}."
        return one_score(self.name, Score.of(logged.passed, reason, "log"))
