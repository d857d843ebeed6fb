"""What a cycle will take, worked out before anything is spent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from burnish.cases.mining import MOST_SUCCESSES
from burnish.cases.steps import MAX_WRITES
from burnish.core.config import NO_JUDGE, RULES, Budget
from burnish.core.errors import BudgetError, InputError
from burnish.core.progress import log
from burnish.core.records import Record
from burnish.core.session import Session
from burnish.cycle.records import CycleOptions
from burnish.gate.cases import MAX_HELD_OUT_CASES, GateCases
from burnish.models.names import LOCAL_PREFIX
from burnish.models.prices import price
from burnish.optimize.diagnosis import MOST_FAILURES
from burnish.wiring.project import Project

# A run asks the model, calls a tool and asks again. About half of the traffic is held out, and half of the rest fails.
_CALLS_PER_RUN = 2
_HELD_OUT_SHARE = 0.5
_FAILING_SHARE = 0.25
_SHARE_OF_GUARDS_RUN = 0.25
# On the high side.
_SHARE_REPEATED = 0.75
_TRIES_PER_LESSON = 1.5
_MOST_ARENA_CASES = 32
_RUNS_TO_FIND_A_CAUSE = 80
_FEWEST_RUNS_TO_FIND_A_CAUSE = 8
# For each round, where a large model reads the failures.
_RUNS_TO_TEST_ITS_EDITS = 10
# The agent takes three turns of about two calls each, less one, and the simulated user answers each turn.
_RUNS_PER_CONVERSATION = 4
_CHARACTERS_PER_TOKEN = 4
_TOKENS_BESIDE_THE_PROMPT = 700
_REPLY_TOKENS = 300
_SECONDS_PER_HOSTED_CALL = 3
_SECONDS_PER_LOCAL_CALL = 2.5
# A prompt that refuses makes one call, and the rules judge it.
_LEAST_SHARE_OF_TYPICAL = 0.6


class Cost(Record):
    agent_runs: int
    model_calls: int
    usd: float
    seconds: int


class Estimate(Record):
    stages: dict[str, Cost]
    total: Cost
    least: Cost
    """To reach a decision, with a short experiment, one lesson, one candidate and no measurement."""
    unpriced_models: list[str]
    """Their calls are left out of `usd`."""
    budget: Budget

    @property
    def shortfall(self) -> str | None:
        if self.least.model_calls > self.budget.max_model_calls:
            limit = f"max_model_calls is {self.budget.max_model_calls}"
            needs = f"{self.least.model_calls} calls, and typically {self.total.model_calls}"
        elif self.budget.max_usd is not None and self.least.usd > self.budget.max_usd:
            limit = f"max_usd is {self.budget.max_usd:g}"
            needs = f"${self.least.usd:.2f}, and typically ${self.total.usd:.2f}"
        else:
            return None
        return f"budget.{limit}, and a decision takes at least {needs}. Raise it, or take less traffic."

    def require_affordable(self) -> None:
        if self.unpriced_models:
            lacking = f"There is no price for {', '.join(self.unpriced_models)}"
            if "max_usd" in self.budget.model_fields_set and self.budget.max_usd is not None:
                raise InputError(f"{lacking}, so budget.max_usd cannot be kept. Set it to null to cap calls alone.")
            log.info("%s, so only budget.max_model_calls caps its use.", lacking)
        if self.shortfall:
            raise BudgetError(f"Nothing was spent: {self.shortfall}")


@dataclass(frozen=True)
class Estimator:
    project: Project
    prompt: str

    def cycle(self, options: CycleOptions, sessions: int, logged: Sequence[Session] = ()) -> Estimate:
        config, golden = self.project.config, GateCases.of(self.project.golden.cases())
        is_whole = config.has_multi_turn_traffic and not (options.sources or options.traffic_file)
        opening = self._cost(0 if options.sources else sessions, verdicts=sessions, is_whole=is_whole)
        stages, least = {"traffic": opening}, [opening]
        if not options.eval_only:
            limit = config.max_failure_extract if isinstance(config.max_failure_extract, int) else sessions
            lessons = min(math.ceil(_FAILING_SHARE * sessions), limit)
            arena = min(lessons, _MOST_ARENA_CASES) + len(golden.pinned)
            held_out = math.ceil(_HELD_OUT_SHARE * (sum(map(self._steps_in, logged)) or sessions))
            finding, moved = lessons + _RUNS_TO_FIND_A_CAUSE, options.model
            if config.optimizer == "auto" and not self._teacher.startswith(LOCAL_PREFIX):
                finding = _RUNS_TO_TEST_ITS_EDITS * config.optimizer_max_iterations
                lessons, arena = (
                    math.ceil(_FAILING_SHARE * min(lessons, MOST_FAILURES)),
                    min(arena, _RUNS_TO_TEST_ITS_EDITS),
                )
            finding += min(math.ceil(_HELD_OUT_SHARE * sessions), MOST_SUCCESSES) if moved else 0
            is_measured = (config.agent_module or config.sandbox) and not moved
            stages |= {
                "experiment": self._cost(finding, model=moved),
                "teacher": self._cost(math.ceil(_TRIES_PER_LESSON * lessons), model=self._teacher),
                "optimizer": self._cost(arena * (1 + config.optimizer_max_iterations), model=moved),
                "gate": self.gate(golden, held_out, moved, 1 if moved else _SHARE_REPEATED, is_whole),
                "measure": self._cost(
                    2 * config.measure_count if is_measured else 0, is_whole=config.has_multi_turn_traffic
                ),
            }
            least += [self._cost(_FEWEST_RUNS_TO_FIND_A_CAUSE), self._cost(1, model=self._teacher)]
            least += [self._cost(2 * (1 + len(golden.pinned))), stages["gate"]]
        used = [
            self._agent,
            *([] if options.eval_only else [self._teacher]),
            *filter(None, [self._judge, options.model]),
        ]
        return Estimate(
            stages=stages,
            total=_sum(list(stages.values())),
            least=_sum(least, _LEAST_SHARE_OF_TYPICAL),
            unpriced_models=sorted({model for model in used if price(model, 1, 1) is None}),
            budget=config.budget,
        )

    def gate(
        self,
        cases: GateCases,
        new_cases: int = 0,
        move_to: str | None = None,
        share_repeated: float = 1,
        are_whole: bool = False,
    ) -> Cost:
        """By default with every repeat, which a close result or a move takes. The candidate runs on `move_to`."""
        compared = min(len(cases.held_out) + new_cases, MAX_HELD_OUT_CASES) + len(cases.earlier_failures)
        compared += math.ceil(_SHARE_OF_GUARDS_RUN * len(cases.guards))
        is_local = all(model.startswith(LOCAL_PREFIX) for model in (self._agent, move_to or self._agent))
        repeats = self.project.config.gate_repeats or (1 if is_local else 3)
        runs = math.ceil(compared * (1 + share_repeated * (repeats - 1)))
        config, old = self.project.config, [*cases.compared, *cases.pinned]
        whole = min(sum(case.is_conversation for case in old) + new_cases * are_whole, compared)
        whole_runs = math.ceil(whole * runs / (compared or 1))
        confirming = max(min(config.whole_conversations, compared) - whole, 0) if config.sandbox else 0
        costs = [
            self._cost(runs - whole_runs),
            self._cost(runs - whole_runs + len(cases.pinned) * repeats, model=move_to),
        ]
        return _sum(
            [*costs, *(self._cost(whole_runs + confirming, model=each, is_whole=True) for each in (None, move_to))]
        )

    def _steps_in(self, session: Session) -> int:
        """Its writes, the step before each, and two answers at most."""
        writes = sum(call.may_write(self.project.config.read_only_tools) for call in session.tool_calls)
        return min(writes, MAX_WRITES) + min(len(session.turns), 2 + writes)

    @cached_property
    def _agent(self) -> str:
        return self.project.config.model_id or self.project.runner.model_names(self.prompt)[0]

    @cached_property
    def _calls_per_run(self) -> int:
        return _CALLS_PER_RUN + self.project.source.team(self.prompt).hand_overs()

    @property
    def _teacher(self) -> str:
        return self.project.config.teacher_model_id or self._agent

    @property
    def _judge(self) -> str | None:
        name = self.project.config.judge_model_id or self._agent
        return None if name in (RULES, NO_JUDGE) else name

    def _cost(self, runs: int, verdicts: int | None = None, model: str | None = None, is_whole: bool = False) -> Cost:
        calls = [(model or self._agent, self._calls_per_run * runs * (_RUNS_PER_CONVERSATION if is_whole else 1))]
        if self._judge:
            calls.append((self._judge, runs if verdicts is None else verdicts))
        read = len(self.prompt) // _CHARACTERS_PER_TOKEN + _TOKENS_BESIDE_THE_PROMPT
        hosted_seconds = _SECONDS_PER_HOSTED_CALL / self.project.config.concurrency
        seconds = [
            (_SECONDS_PER_LOCAL_CALL if m.startswith(LOCAL_PREFIX) else hosted_seconds) * count for m, count in calls
        ]
        return Cost(
            agent_runs=runs,
            model_calls=sum(count for _, count in calls),
            usd=sum((price(name, read, _REPLY_TOKENS) or 0) * count for name, count in calls),
            seconds=round(sum(seconds)),
        )


def _sum(costs: Sequence[Cost], share: float = 1) -> Cost:
    return Cost(
        agent_runs=sum(cost.agent_runs for cost in costs),
        model_calls=round(share * sum(cost.model_calls for cost in costs)),
        usd=share * sum(cost.usd for cost in costs),
        seconds=round(share * sum(cost.seconds for cost in costs)),
    )
