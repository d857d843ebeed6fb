"""What queries bill, counted against the daily budget."""

from dataclasses import dataclass

from burnish.core.config import Budget
from burnish.core.errors import QueryTooCostly
from burnish.core.spending import Ledger, Spending
from burnish.core.store import Store

USD_PER_TIB = 6.25
CANARY_OVERDRAFT_USD = 5.0
"""What a canary's queries may spend after the day's budget has run out, because real users are on the canary."""
_STEP, _OVERDRAFT = "bigquery", "bigquery_overdraft"


def usd_of(billed_bytes: int) -> float:
    return billed_bytes / 2**40 * USD_PER_TIB


@dataclass(frozen=True)
class QueryBudget:
    store: Store
    budget: Budget

    def covers(self, most_bytes: int) -> bool:
        cap = self.budget.max_usd_per_day
        return cap is None or Ledger.of_today(self.store).total().usd + usd_of(most_bytes) <= cap

    def allow(self, what: str, estimated_bytes: int, may_overdraw: bool) -> bool:
        """Returns whether the query overdraws. Raises BudgetError if it may not run."""
        ledger, usd, cap = Ledger.of_today(self.store), usd_of(estimated_bytes), self.budget.max_usd_per_day
        if cap is None or (spent := ledger.total().usd) + usd <= cap:
            return False
        if may_overdraw and ledger.total(_OVERDRAFT).usd + usd <= CANARY_OVERDRAFT_USD:
            return True
        raise QueryTooCostly(
            f"{what} would cost ${usd:.2f}, and ${max(0, cap - spent):.2f} is left of today's budget of ${cap:g}. "
            "Work goes on after midnight UTC, or raise budget.max_usd_per_day.",
            usd,
        )

    def charge(self, billed_bytes: int, overdrawn: bool) -> None:
        if billed_bytes:
            Ledger.of_today(self.store).add(_OVERDRAFT if overdrawn else _STEP, Spending(usd=usd_of(billed_bytes)))
