"""What a cycle's records say so far, and whether they have already settled its outcome."""

from dataclasses import dataclass
from functools import cached_property

from burnish.agents.environment import withheld_note
from burnish.cases.case import Case
from burnish.cases.mining import Mined
from burnish.core.config import Config
from burnish.core.session import Session
from burnish.cycle.findings import why_no_candidate, why_nothing_failed_again, why_nothing_was_taught
from burnish.cycle.journal import START, Journal
from burnish.cycle.records import CycleOutcome, Questions, Sessions, Start, Trials
from burnish.optimize.diagnosis import Diagnosis
from burnish.optimize.search import Search
from burnish.optimize.teacher import Lesson, Lessons
from burnish.scoring.metrics import PER_TURN, operational_metrics, per_turn
from burnish.scoring.report import QualityReport, quality_report
from burnish.scoring.verdict import Verdict

_MAX_UNSCORED_SHARE = 0.5
_FEWEST_OWN_SESSIONS = 20

Ending = tuple[CycleOutcome, list[str]]


@dataclass
class CycleState:
    journal: Journal
    config: Config

    @property
    def start(self) -> Start:
        return self.journal.require(START, Start)

    @property
    def sessions(self) -> list[Session]:
        return self.journal.require("sessions", Sessions).sessions

    @property
    def judged(self) -> list[tuple[Session, Verdict]]:
        return list(zip(self.sessions, self.journal.require("quality", QualityReport).verdicts, strict=True))

    @property
    def learnt_from(self) -> list[tuple[Session, Verdict]]:
        """The sessions whose failures the cycle tries to fix. In a move, those are the new model's runs."""
        tried = self.journal.read("move", Trials)
        return [(trial.session, trial.verdict) for trial in tried.trials] if tried else self.judged

    @cached_property
    def quality(self) -> QualityReport:
        """The live prompt's quality. Sessions that other versions served count only if it served none."""
        own = [pair for pair in self.judged if self._is_own(pair[0])]
        if not own:
            return self.journal.require("quality", QualityReport)
        return quality_report([session for session, _ in own], [verdict for _, verdict in own], self.config.limits)

    @property
    def mined(self) -> Mined:
        return self.journal.require("golden", Mined)

    @property
    def refreshed(self) -> list[Case]:
        """The golden cases that this cycle has changed. An --eval-only cycle changes none."""
        record, mined = self.journal.read("refresh", Questions), self.journal.read("golden", Mined)
        return [*(mined.rerated if mined else ()), *record.cases] if record else []

    @property
    def lessons(self) -> list[Lesson]:
        record = self.journal.read("teacher", Lessons)
        return record.lessons if record else []

    @property
    def diagnosis(self) -> Diagnosis:
        return self.journal.read("diagnosis", Diagnosis) or Diagnosis()

    @property
    def _withheld(self) -> list[str]:
        return [
            call.name
            for session, verdict in self.judged
            if verdict.passed is None
            for call in session.tool_calls
            if call.withheld
        ]

    @property
    def finalist(self) -> str:
        search = self.journal.read("optimizer", Search)
        return (search and search.finalist) or ""

    def ending_before_the_teacher(self) -> Ending | None:
        quality, threshold = self.quality, self.config.quality_threshold
        if not quality.sessions:
            return "insufficient", ["There are no sessions to judge."]
        if self.start.options.eval_only:
            scored = f"{quality.scored} of {quality.sessions} sessions were scored."
            return "evaluated", [scored, *withheld_note(self._withheld)]
        if self.start.options.model:
            return None
        # Just after a change, a sample may hold only a few of the new version's sessions.
        enough = quality.sessions >= min(_FEWEST_OWN_SESSIONS, len(self.sessions))
        if enough and self._is_trustworthy and quality.quality is not None and quality.quality >= threshold:
            return "good_enough", [f"Quality is at or above {threshold:.0%}."]
        return ("blocked", broken) if (broken := self._limits_already_broken()) else None

    def _limits_already_broken(self) -> list[str]:
        """The owner's limits that the live prompt already exceeds. The gate would block a candidate on them."""
        limits = self.config.limits
        turns = [per_turn(session) for session in self.sessions if session.turns and self._is_own(session)]
        return [
            f"The live prompt's {name} is already {metric.value:g} a turn, over your limit of {metric.limit:g}. "
            f"No candidate was looked for. Raise limits.{name}, or remove it to compare with the live prompt."
            for name, metric in operational_metrics(turns, limits).items()
            if name in PER_TURN and name in limits.model_fields_set and not metric.within_limit
        ]

    def ending_before_the_optimizer(self) -> Ending | None:
        if ending := self.ending_before_the_teacher():
            return ending
        taught, reruns = self.journal.require("teacher", Lessons), self.diagnosis.reruns
        if any(trial.passed for trial in reruns) and not any(trial.passed is False for trial in reruns):
            return "no_candidate", why_nothing_failed_again(reruns)
        # Even where the tools have no answer, a prompt can stop the agent from making one up.
        made_up = {trial.case.id for trial in reruns if trial.passed is False and not trial.declines}
        if any(each.is_mendable or (each.outcome == "gap" and each.case.id in made_up) for each in taught.lessons):
            return None
        outcome: CycleOutcome = "no_candidate" if self._is_trustworthy or self.lessons else "insufficient"
        return outcome, [why_nothing_was_taught(self.sessions, self.quality, self.lessons, self.diagnosis, self.config)]

    def ending_before_the_gate(self) -> Ending | None:
        # A move goes to the gate even with no candidate, because the new model still has to be tested.
        if self.start.options.model:
            return self.ending_before_the_teacher()
        if ending := self.ending_before_the_optimizer():
            return ending
        if not self.finalist:
            return "no_candidate", why_no_candidate(self.diagnosis, self.config)
        return None

    @property
    def _is_trustworthy(self) -> bool:
        return self.quality.unscored <= _MAX_UNSCORED_SHARE * self.quality.sessions

    def _is_own(self, session: Session) -> bool:
        return session.prompt_version in (None, str(self.start.version))
