"""What a cycle's records say so far, and whether they have already settled its outcome."""

from dataclasses import dataclass
from functools import cached_property

from burnish.agents.environment import withheld_note
from burnish.agents.evaluation import Trial
from burnish.cases.case import Case
from burnish.cases.mining import Mined
from burnish.core.config import Config
from burnish.core.session import Session
from burnish.cycle.findings import why_nothing_was_taught
from burnish.cycle.journal import START, Journal
from burnish.cycle.records import CycleOutcome, Questions, Sessions, Start
from burnish.optimize.search import Search
from burnish.optimize.teacher import Lesson, Lessons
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

    @cached_property
    def quality(self) -> QualityReport:
        """Of the incumbent. Sessions that other versions served count only if there are no others."""
        own = [pair for pair in self.judged if pair[0].prompt_version in (None, str(self.start.version))]
        if not own:
            return self.journal.require("quality", QualityReport)
        return quality_report([session for session, _ in own], [verdict for _, verdict in own], self.config.limits)

    @property
    def mined(self) -> Mined:
        return self.journal.require("golden", Mined)

    @property
    def refreshed(self) -> list[Case]:
        record = self.journal.read("refresh", Questions)
        return record.cases if record else []

    @property
    def lessons(self) -> list[Lesson]:
        record = self.journal.read("teacher", Lessons)
        return record.lessons if record else []

    @property
    def failed_runs(self) -> list[Trial]:
        """The runs that the lessons come from, if this cycle made them. A logged one may be another version's."""
        if not self.journal.read("traffic", Questions):
            return []
        asked = self.journal.require("traffic", Questions).cases
        runs = {case.content_hash: run for case, run in zip(asked, self.judged, strict=True) if run[1].passed is False}
        return [
            Trial(case=lesson.case, session=run[0], verdict=run[1])
            for lesson in self.lessons
            if (run := runs.get(lesson.case.content_hash))
        ]

    @property
    def _withheld(self) -> list[str]:
        return [call.name for session in self.sessions for call in session.tool_calls if call.withheld]

    @property
    def finalist(self) -> str:
        return self.journal.require("optimizer", Search).finalist or ""

    def ending_before_the_teacher(self) -> Ending | None:
        quality, threshold = self.quality, self.config.quality_threshold
        if not quality.sessions:
            return "insufficient", ["There are no sessions to judge."]
        if self.start.options.eval_only:
            scored = f"{quality.scored} of {quality.sessions} sessions were scored."
            return "evaluated", [scored, *withheld_note(self._withheld)]
        # Just after a change, a sample may hold only a few of the new version's sessions.
        enough = quality.sessions >= min(_FEWEST_OWN_SESSIONS, len(self.sessions))
        if enough and self._is_trustworthy and quality.quality is not None and quality.quality >= threshold:
            return "good_enough", [f"Quality is at or above {threshold:.0%}."]
        return None

    def ending_before_the_optimizer(self) -> Ending | None:
        if ending := self.ending_before_the_teacher():
            return ending
        if any(lesson.is_mendable for lesson in self.journal.require("teacher", Lessons).lessons):
            return None
        outcome: CycleOutcome = "no_candidate" if self._is_trustworthy or self.lessons else "insufficient"
        return outcome, [why_nothing_was_taught(self.sessions, self.quality, self.lessons)]

    def ending_before_the_gate(self) -> Ending | None:
        if ending := self.ending_before_the_optimizer():
            return ending
        if not self.finalist:
            return "no_candidate", ["No candidate beat the live prompt on the development cases."]
        return None

    @property
    def _is_trustworthy(self) -> bool:
        return self.quality.unscored <= _MAX_UNSCORED_SHARE * self.quality.sessions
