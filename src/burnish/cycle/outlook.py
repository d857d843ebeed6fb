"""Predicts the cases that a cycle's traffic will yield, and the length of its runs, without a model call."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import fmean

from burnish.cases.case import Case
from burnish.cases.guards import newest_guards
from burnish.cases.merging import merge
from burnish.cases.mining import MOST_SUCCESSES, ScoredSession, mine
from burnish.cases.steps import Cutter
from burnish.core.concurrency import wait_for
from burnish.core.config import NO_JUDGE, RULES
from burnish.core.session import Session, Turn
from burnish.gate.cases import GateCases
from burnish.scoring.kept import kept_verdicts
from burnish.scoring.panel import Panel
from burnish.scoring.verdict import Verdict
from burnish.wiring.project import Project
from burnish.wiring.scorers import panel_of

_SESSIONS_SAMPLED = 100
_CYCLE_ID = "estimate"


@dataclass(frozen=True)
class RunLengths:
    """Model calls for each kind of run, and turns for a conversation. The defaults assume a tool in 4 turns of 5."""

    step: float = 1.4
    question: float = 1.8
    conversation: float = 4
    turns: float = 2.2

    def with_hand_overs(self, count: int) -> "RunLengths":
        return RunLengths(self.step + count, self.question + count, self.conversation + count, self.turns)

    def at_least(self, other: "RunLengths") -> "RunLengths":
        return replace(self, step=max(self.step, other.step), question=max(self.question, other.question))

    def as_in(self, sessions: Sequence[Session], harmless: Collection[str]) -> "RunLengths":
        if not (sample := [each for each in sessions[:_SESSIONS_SAMPLED] if each.turns]):
            return self
        # One request can make several tool calls.
        requests = fmean(each.model_requests or len(each.steps) for each in sample)
        turns, per_step = fmean(len(each.turns) for each in sample), requests / fmean(len(s.steps) for s in sample)
        steps = [
            _steps_taken(each, case, harmless) for each in sample for case in Cutter(each, harmless).telling_steps(None)
        ]
        found = replace(self, step=max(fmean(steps or [1]) * per_step, 1), question=max(requests / turns, 1))
        # Single questions do not show how long a conversation is.
        return replace(found, conversation=requests, turns=turns) if turns > 1 else found


def _steps_taken(session: Session, case: Case, harmless: Collection[str]) -> int:
    """Counts the steps in a run of a step case: its reads, and then its answer or its first write."""
    calls = session.turns[len(case.history)].tool_calls[len(case.earlier_calls) :]
    return 1 + len(list(takewhile(lambda call: not call.may_write(harmless), calls)))


@dataclass(frozen=True)
class Outlook:
    cases: GateCases
    failing_share: float
    failures: float
    """How many failures the cycle will learn from."""
    successes: float
    unjudged: float
    """Sessions that the judge has to read."""
    unwritten: int = 0
    """Held-out cases to come from questions that are not written yet."""
    reused: int = 0
    """Held-out cases whose run in the traffic serves the gate too."""


@dataclass(frozen=True)
class Foresight:
    project: Project
    harmless: Collection[str]
    failing_share: float
    """The share that is expected to fail, among sessions that have no verdict yet."""

    def of_unwritten(self, count: int) -> Outlook:
        golden, limit, half = self.project.golden, self.project.config.max_failure_extract, round(count / 2)
        failures = min(half * self.failing_share, limit if isinstance(limit, int) else half)
        cases = GateCases.of(golden.cases(), guards=golden.latest().guards)
        return Outlook(cases, self.failing_share, failures, min(half - failures, MOST_SUCCESSES), count, half, half)

    def of_questions(self, questions: Sequence[Case]) -> Outlook:
        runs = [Session(session_id=case.id, turns=[*case.history, Turn(user=case.question)]) for case in questions]
        found = self._mined(runs, [None] * len(runs), questions)
        asked = {case.content_hash for case in questions}
        return replace(found, reused=sum(case.content_hash in asked for case in found.cases.held_out))

    def of_logs(self, sessions: Sequence[Session], has_hosted_judge: bool, runs_scorers: bool) -> Outlook:
        """With `runs_scorers`, the owner's scorers and the rules look for failures too."""
        project, judge = self.project, self.project.config.judge_model_id
        # Stored verdicts are looked up only for a hosted judge. A local one would have to be loaded to get its key.
        panel = project.panel if has_hosted_judge else Panel(None, signal=project.outcome_signal)
        free = panel_of(None, judge, functions=project.scorers) if runs_scorers else Panel(None)
        free = replace(free, signal=panel.signal, labelled=panel.labelled, read_only=self.harmless)
        kept, found = kept_verdicts(project.store, panel, sessions), wait_for(free.score_logged(sessions))
        is_final = runs_scorers and judge in (RULES, NO_JUDGE)
        verdicts = [
            old or (new if is_final or new.outcome or new.passed is False else None)
            for old, new in zip(kept, found, strict=True)
        ]
        # The judge still has to place the fault in a session that is known to have failed.
        unjudged = sum(not (old or new.outcome) for old, new in zip(kept, found, strict=True))
        # Failures that the scorers have already found count towards the expected share.
        known = fmean([new.outcome is None and new.passed is False for new in found] or [0])
        rest = replace(self, failing_share=max(self.failing_share - known, 0))
        return replace(rest._mined(sessions, verdicts), unjudged=unjudged)

    def _mined(
        self, sessions: Sequence[Session], verdicts: Sequence[Verdict | None], asked: Sequence[Case] = ()
    ) -> Outlook:
        """Mines with guessed verdicts where there are none. The held-out side does not depend on verdicts."""
        scored, share = [], self.failing_share
        for number, (session, verdict) in enumerate(zip(sessions, verdicts, strict=True)):
            fails = verdict.passed is False if verdict else int((number + 1) * share) > int(number * share)
            turn = len(session.turns) - 1 if fails and session.turns else None
            scored.append(ScoredSession(session, turn, asked[number] if asked else None, passed=not fails))
        golden, limit = self.project.golden, self.project.config.max_failure_extract
        mined = mine(scored, golden.cases(), limit, _CYCLE_ID, harmless=self.harmless)
        guards = newest_guards(golden.latest().guards, mined.guards)
        return Outlook(
            GateCases.of(merge(golden.cases(), mined.cases), _CYCLE_ID, guards),
            fmean([not each.passed for each in scored] or [0]),
            len(mined.failures),
            len(mined.successes),
            len(sessions),
        )
