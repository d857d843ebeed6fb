"""What one call of a function works with. Each part is imported when it is needed, so light functions start fast."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.cloud.pubsub import TopicMessage, publish
from burnish.cloud.settings import Settings
from burnish.cloud.unattended.claims import claimed
from burnish.cloud.unattended.lease import Leases
from burnish.core.config import NO_JUDGE, Budget, load_config
from burnish.core.spending import Ledger, Spending, daily_cap_reached
from burnish.core.store import Store
from burnish.cycle.journal import Journal
from burnish.release.history import State, stored_history
from burnish.wiring.stores import open_store

if TYPE_CHECKING:
    from burnish.cloud.bigquery import Warehouse
    from burnish.wiring.project import Project


class Deployment:
    def __init__(self, config_path: Path) -> None:
        self._folder = config_path.resolve().parent
        self.settings = Settings.from_environment()
        self.config = load_config(config_path)
        self.store: Store = open_store(self.config.store, self._folder)
        self.leases = Leases(self.store)
        self.running_lease = cache(self.leases.running)
        """A cycle's lease if it is running, as first read in this call. A delivery and its handler both ask."""

    @cached_property
    def warehouse(self) -> "Warehouse":
        from burnish.cloud.bigquery import Warehouse
        from burnish.cloud.bigquery_costs import QueryBudget
        from burnish.scoring.outcomes import OutcomeSignal

        config = self.config
        has_judge, budget = config.judge_model_id != NO_JUDGE, QueryBudget(self.store, config.budget)
        return Warehouse(self.settings, config.app_name, OutcomeSignal.of(config), has_judge, budget)

    def journal(self, cycle_id: str) -> Journal:
        return Journal(self.store, cycle_id)

    def publish(self, topic: str, *messages: TopicMessage) -> None:
        publish(self.settings, topic, *messages)

    def claim(self, journal: Journal, work: str) -> AbstractContextManager[None]:
        return claimed(self.store, f"{journal.folder}/claims/{work}.json", self.settings.claim_seconds)

    def release_state(self) -> State | None:
        """None while the store holds no prompt."""
        history = stored_history(self.store)
        return history.state if history else None

    def daily_cap_reached(self, needs_usd: float = 0) -> str | None:
        return daily_cap_reached(Ledger.of_today(self.store).total() + Spending(usd=needs_usd), self.config.budget)

    @contextmanager
    def project(
        self, ledger: Ledger, step: str, seconds: float = inf, budget: Budget | None = None
    ) -> Iterator["Project"]:
        """Opens the project. Its model calls are counted in `ledger`, and saved for a rerun of `step` to reuse."""
        from burnish.cycle.checkpoint import UnattendedMeter
        from burnish.reports.pages.writing import redraw_after_change
        from burnish.wiring.project import Project

        with UnattendedMeter(budget or self.config.budget, ledger).step(step, seconds) as meter:
            yield Project(self.config, self._folder, meter, self.store, deployed=True, on_change=redraw_after_change)
