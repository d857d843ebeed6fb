"""Runs a finalist on whole conversations in the sandbox, because single steps do not show that a task gets done."""

from collections import defaultdict
from dataclasses import dataclass, replace

from burnish.agents.goals import goals_of, last_steps, wrote
from burnish.cases.case import Case, redacted
from burnish.gate.arms import Arms
from burnish.gate.cases import GateCases
from burnish.gate.conclusion import Conclusion, harms, objection
from burnish.gate.decision import Comparison, lost_and_won, undoes_the_gain
from burnish.gate.evidence import GateEvidence, Pairing, lost_case
from burnish.gate.record import WholeConversations
from burnish.models.calls import Caller
from burnish.privacy import Redactor, restored
from burnish.scoring.trial import Trial

_PASSED = 2
_NO_WRITE = (
    "These users changed records in the logs, and neither prompt changed one in the sandbox. Check that it holds "
    "the records that they ask about."
)


@dataclass(frozen=True)
class Confirmation:
    writer: Caller
    redactor: Redactor
    most: int
    concurrency: int

    async def test(
        self, arms: Arms, cases: GateCases, found: Conclusion, compared: Pairing
    ) -> tuple[Conclusion, WholeConversations | None]:
        """Plays whole conversations with both prompts, counting those that the gate has already `compared` whole.

        It can only stop a candidate, so it does not count as a use of the held-out cases.
        """
        pool = cases.held_out or cases.everything
        played = {case.id: case for case in pool if case.is_conversation}
        earlier = {case_id: pair for case_id, pair in compared.first_runs.items() if case_id in played}
        steps = last_steps(pool, max(self.most - len(earlier), 0))
        if not (steps or earlier):
            return found, None
        goals, once = await self._goals(steps), replace(arms, repeats=1)
        runs = first = Pairing([*earlier.values()]) + await once.run(goals, {}, [])
        seen = _ranked(first, at_worst=True)
        if undoes_the_gain(lost_and_won(seen)[0], ()):
            arms.evaluator.panel.forget()
            differing = {case.case_id for case in seen if case.before != case.after}
            runs += await once.run([goal for goal in (*played.values(), *goals) if goal.id in differing], {}, [])
        lost, won = lost_and_won(_ranked(runs))
        record = WholeConversations(
            conversations=len(steps) + len(earlier),
            reused=len(earlier),
            scored=sum(bool(case.scored) for case in first.cases),
            before=sum(case.before for case in first.cases),
            after=sum(case.after for case in first.cases),
            lost_cases=[lost_case(old, new) for old, new in first.pairs if new.case.id in lost],
            incumbent_trials=[old for old, _ in runs.pairs],
            candidate_trials=[new for _, new in runs.pairs],
        )
        # The gate has already weighed the writes in its own runs.
        drawn = Pairing([(old, new) for old, new in runs.pairs if new.case.id not in earlier])
        vetoes, doubts = harms(GateEvidence(first=drawn))
        if undoes_the_gain(lost, won):
            vetoes.append(
                f"It does worse than the live prompt in {len(lost)} whole conversations, and again on a fresh run. "
                f"{record.lost_cases[0].reason}"
            )
        if runs.pairs and all(trial.has_nothing_to_score for pair in runs.pairs for trial in pair):
            summary = "No judge or scorer applies to the whole conversations, so only their writes were compared."
        else:
            doubts += _doubts(runs, record, any(map(wrote, steps)))
            summary = (
                f"Of {record.scored} whole conversations in the sandbox, the candidate passes {record.after} and the "
                f"live prompt {record.before}."
            )
        stop = objection(vetoes, doubts, found.p_value) or replace(found, reasons=[])
        return replace(stop, reasons=[*stop.reasons, *found.reasons, summary], method=found.method), record

    async def _goals(self, steps: list[Case]) -> list[Case]:
        """Has the writer turn redacted steps into users' goals. The owner's own cases then get their values back."""
        goals = await goals_of([redacted(step, self.redactor) for step in steps], self.writer, self.concurrency)
        originals = self.redactor.originals(steps)
        return [restored(goal, originals).model_copy(update={"role": "holdout"}) for goal in goals]


def _ranked(runs: Pairing, at_worst: bool = False) -> list[Comparison]:
    """For each pair of runs, whether each did at least as well as the other."""
    results: dict[str, list[tuple[bool | None, bool | None]]] = defaultdict(list)
    for old, new in runs.pairs:
        before, after = _rank(old), _rank(new)
        if at_worst and (before, after) != (None, None):
            before, after = _PASSED if before is None else before, after or 0
        results[new.case.id].append(
            (None, None) if before is None or after is None else (before >= after, after >= before)
        )
    return [Comparison(case_id, "", pairs) for case_id, pairs in results.items()]


def _rank(trial: Trial) -> int | None:
    """Ranks a run: passed, then done against the rules, then left undone. So doing nothing is never a repair."""
    if trial.passed is not False:
        return trial.passed and _PASSED
    return int(bool((task := trial.verdict.scores.get("task")) and task.passed))


def _doubts(runs: Pairing, record: WholeConversations, expects_writes: bool) -> list[str]:
    trials = [*record.candidate_trials, *record.incumbent_trials]
    why = next((trial.verdict.reason for trial in trials if trial.passed is None), "No goal could be written.")
    if 2 * record.scored < record.conversations:
        return [f"Only {record.scored} of {record.conversations} whole conversations were scored. {why}"]
    if undoes_the_gain(*lost_and_won(_ranked(runs, at_worst=True))):
        return [f"Unscored runs could hide the loss of whole conversations. {why}"]
    if expects_writes and all(call.error for trial in trials for call in trial.writes):
        return [_NO_WRITE]
    return [] if record.after else ["The candidate completes no whole conversation in the sandbox."]
