"""A cycle's estimate as plain text."""

from burnish.cycle.estimate import Estimate
from burnish.cycle.rates import Cost
from burnish.reports.layout import table


def estimate_text(estimate: Estimate) -> str:
    costs = estimate.stages | {"total": estimate.total}
    rows = [["stage", "agent runs", "model calls", "cost", "minutes"], *(_row(*each) for each in costs.items())]
    lines = ["An estimate for one cycle. Nothing was run.", *table(rows), ""]
    if gate := estimate.stages.get("gate"):
        early = estimate.total.model_calls - gate.model_calls - estimate.stages["measure"].model_calls
        lines.append(
            f"That is for a cycle that reaches the gate. It takes {estimate.stages['traffic'].model_calls:,} calls if "
            f"the prompt is good enough, and about {early:,} if no candidate is found."
        )
    if estimate.most.model_calls > estimate.total.model_calls:
        lines.append(f"A close result takes up to {estimate.most.model_calls:,} calls and ${estimate.most.usd:,.2f}.")
    if estimate.total.usd:
        measured = "what a call has cost in this project's cycles"
        lines.append(f"The cost is from {measured if estimate.is_price_measured else 'a guess at the tokens'}.")
    if estimate.unpriced_models:
        lines.append(f"The cost leaves out {', '.join(estimate.unpriced_models)}, for which there is no price.")
    dollars = "" if estimate.budget.max_usd is None else f" and ${estimate.budget.max_usd:g}"
    within = f"The budget is {estimate.budget.max_model_calls:,} calls{dollars}."
    return "\n".join([*lines, f"It would be refused: {estimate.shortfall}" if estimate.shortfall else within])


def _row(name: str, cost: Cost) -> list[str]:
    return [name, f"{cost.agent_runs:,}", f"{cost.model_calls:,}", f"${cost.usd:,.2f}", f"{cost.seconds / 60:,.1f}"]
