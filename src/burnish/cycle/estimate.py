"""What a whole cycle will cost, worked out before anything is spent."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from burnish.cases.case import Case
from burnish.core.config import Budget
from burnish.core.errors import BudgetError, InputError
from burnish.core.progress import log
from burnish.core.records import Record
from burnish.cycle.gate_budget import GateBudget
from burnish.cycle.outlook import Foresight, Outlook
from burnish.cycle.rates import FAILING_SHARE, QUESTION, STEP, WHOLE, Cost, Rates, kind_of, total
from burnish.cycle.records import CycleOptions
from burnish.models.names import LOCAL_PREFIX
from burnish.models.prices import price
from burnish.optimize.brief import MAX_GUARD_CASES, MAX_TAUGHT_CASES
from burnish.optimize.diagnosis import MOST_FAILURES
from burnish.optimize.lab import PAIRS_PER_LOOK

# Round guesses at what no record shows before a cycle.
_PROBLEMS = 1.5
_SHARE_UNEXPLAINED = 0.15
_RUNS_TO_TRY_AN_EDIT = 6
_RUNS_OF_AN_ABLATION = 20
_QUESTIONS_PER_CALL = 8
# Scales the lower estimates until a run has been seen, since a prompt that refuses takes only one call.
_LEAST_SHARE_OF_TYPICAL = 0.7


class Estimate(Record):
    stages: dict[str, Cost]
    total: Cost
    """The cost of a cycle that reaches the gate. One that finds no candidate stops before that stage."""
    least: Cost
    """The cheapest way to a decision: a short search, one candidate, the smallest gate and no measurement."""
    most: Cost
    """The total if the gate needs every repeat."""
    needed: Cost
    """What the budget must have room for: the traffic, a short search and every repeat of the smallest gate."""
    is_price_measured: bool
    """Whether `usd` is from what a call has cost in this project's cycles."""
    unpriced_models: list[str]
    """Their calls are left out of `usd`."""
    budget: Budget

    @property
    def shortfall(self) -> str | None:
        if self.needed.model_calls > self.budget.max_model_calls:
            limit = f"max_model_calls is {self.budget.max_model_calls}"
            needs = f"{self.needed.model_calls} calls. A whole cycle typically takes {self.total.model_calls}"
        elif self.budget.max_usd is not None and self.needed.usd > self.budget.max_usd:
            limit = f"max_usd is {self.budget.max_usd:g}"
            needs = f"${self.needed.usd:.2f}. A whole cycle typically takes ${self.total.usd:.2f}"
        else:
            return None
        return f"budget.{limit}, and a decision needs room for {needs}. Raise the budget, or take less traffic."

    def require_affordable(self, is_under_way: bool = False) -> None:
        """Raises if the budget cannot be kept. A cycle that `is_under_way` is checked later, against its spending."""
        if self.unpriced_models:
            lacking = f"There is no price for {', '.join(self.unpriced_models)}"
            if "max_usd" in self.budget.model_fields_set and self.budget.max_usd is not None:
                raise InputError(f"{lacking}, so budget.max_usd cannot be kept. Set it to null to cap calls alone.")
            log.info("%s, so only budget.max_model_calls caps its use.", lacking)
        if self.shortfall and not is_under_way:
            raise BudgetError(f"Nothing was spent: {self.shortfall}")


def estimate(
    rates: Rates, options: CycleOptions, size: int, questions: Sequence[Case] = (), runs_scorers: bool = False
) -> Estimate:
    """`questions` are from a file. Those beyond `size` are for the measurement."""
    config, earlier, gates = rates.project.config, rates.precedent.failing_share, GateBudget(rates)
    # A cycle that reaches the gate has found failures, however well the last one ended.
    share = FAILING_SHARE if earlier is None else fmean([FAILING_SHARE, earlier])
    foresight = Foresight(rates.project, rates.harmless, share)
    if options.sources or rates.logged:
        outlook = foresight.of_logs(rates.logged, rates.has_hosted_judge, runs_scorers)
        opening = rates.verdicts(outlook.unjudged)
    else:
        outlook = foresight.of_questions(questions[:size]) if questions else foresight.of_unwritten(size)
        opening = _traffic(rates, questions[:size], size, prompts=1)
    stages, least, needed, most = {"traffic": opening}, [opening], [opening], []
    if not options.eval_only:
        gate = gates.gate(outlook.cases, outlook)
        stages |= _search(rates, outlook) | {"gate": gate, "measure": _measure(rates, questions[size:])}
        least.append(gates.shortest_way(outlook))
        needed.append(gates.room_to_decide(outlook.cases, outlook.unwritten, rates.precedent.unfinished_search_calls))
        most = [gates.gate(outlook.cases, outlook, runs_a_case=rates.repeats), total([gate], -1)]
    used = [rates.agent, *([] if options.eval_only else [rates.teacher]), rates.judge, rates.move_to]
    seen = 1 if rates.sample else _LEAST_SHARE_OF_TYPICAL
    return Estimate(
        stages=stages,
        total=total(list(stages.values())),
        least=total(least, seen),
        needed=total(needed, seen),
        most=total([*stages.values(), *most]),
        is_price_measured=rates.precedent.usd_per_call is not None,
        unpriced_models=sorted({model for model in used if model and price(model, 1, 1) is None}),
        budget=config.budget,
    )


def _traffic(rates: Rates, questions: Sequence[Case], count: int, prompts: int) -> Cost:
    """The cost of running `prompts` prompts on the questions or, with none, on `count` new ones."""
    config = rates.project.config
    kinds = Counter(map(kind_of, questions)) or {WHOLE if config.has_multi_turn_traffic else QUESTION: count}
    is_written = not (questions or config.traffic_pool or config.traffic_generator)
    writing = rates.calls(rates.teacher, count * is_written / _QUESTIONS_PER_CALL)
    # The judge is not asked about a question that the owner's scorer has failed.
    graded = {QUESTION: 1 - FAILING_SHARE / prompts} if config.scorers else {}
    costs = (rates.runs(prompts * runs, kind, graded=graded.get(kind, 1)) for kind, runs in kinds.items())
    return total([writing, *costs])


def _search(rates: Rates, outlook: Outlook) -> dict[str, Cost]:
    config, cases = rates.project.config, outlook.cases
    kind = STEP if rates.logged or config.has_multi_turn_traffic else QUESTION
    failures, pairs = min(outlook.failures, MOST_FAILURES), 2 * PAIRS_PER_LOOK
    # The live prompt and the candidate both run these.
    guarding = 2 * (min(len(cases.earlier_failures), MAX_GUARD_CASES) + len(cases.pinned))
    if config.optimizer == "auto" and not rates.teacher.startswith(LOCAL_PREFIX):
        finding, trying = _PROBLEMS * pairs, float(_RUNS_TO_TRY_AN_EDIT)
    else:
        finding = _RUNS_OF_AN_ABLATION + (0 if rates.is_exact else failures + pairs)
        trying = min(failures, MAX_TAUGHT_CASES) / 2
    finding += outlook.successes if rates.move_to else 0
    reading = rates.calls(rates.teacher, 1 + rates.has_hosted_judge)
    stages = {
        "experiment": total([reading, rates.runs(finding, kind, rates.move_to)]),
        "teacher": rates.runs(_SHARE_UNEXPLAINED * failures, kind, rates.teacher),
        "optimizer": rates.runs(trying + guarding, kind, rates.move_to),
    }
    expected = sum(each.model_calls for each in stages.values())
    scale = fmean([expected, *rates.precedent.search_calls]) / expected
    return {name: total([cost], scale) for name, cost in stages.items()}


def _measure(rates: Rates, unused: Sequence[Case]) -> Cost:
    config = rates.project.config
    is_released = config.promotion_mode == "auto" and not (rates.move_to or rates.project.deployed)
    count = config.measure_count if is_released and (config.agent_module or config.sandbox) else 0
    return _traffic(rates, unused[:count], count, prompts=2)
