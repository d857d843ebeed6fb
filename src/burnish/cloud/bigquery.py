"""One agent's sessions, verdicts and cycles in BigQuery.

There is no watermark. Each query reads the whole window, so rows that arrive late are still found. A session is
processed when the verdicts table has a row for it, and that row saw the outcome signal that the session has now.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from burnish.cloud import bigquery_sql as sql
from burnish.cloud.bigquery_costs import QueryBudget, usd_of
from burnish.cloud.bigquery_jobs import Jobs, Parameter, Query, parameters, quoted, row_parameters, rows_parameter
from burnish.cloud.bigquery_sessions import IDS, MARGIN, Fetcher, Picked, SessionPick, window
from burnish.cloud.bigquery_signals import NO_SIGNALS, SignalsJoin, signals_join
from burnish.cloud.bigquery_windows import DAY, narrowed, widest_spans
from burnish.cloud.settings import Settings
from burnish.cloud.volume import Count, Served, Volume
from burnish.core.progress import log
from burnish.core.records import Record, now
from burnish.core.session import Session
from burnish.privacy import Redactor
from burnish.scoring.outcomes import OutcomeSignal
from burnish.scoring.verdict import Verdict

# Keeps a request far below BigQuery's 10 MB, whatever the ids hold.
_VERDICTS_PER_STATEMENT = 500
_MOST_PICKED_ROWS = 50_000
_LEAST_COUNTED_SPAN = timedelta(hours=1)


class CycleRow(Record):
    cycle_id: str
    app_name: str
    finished_at: datetime
    outcome: str
    reason: str | None = None
    version_before: int | None = None
    version_after: int | None = None
    sessions: int | None = None
    quality_before: float | None = None
    quality_after: float | None = None
    quality_live: float | None = None
    """Measured on logged sessions, after the release."""
    model_calls: int | None = None
    agent_runs: int | None = None
    report: str | None = None


class Warehouse:
    def __init__(
        self,
        settings: Settings,
        app_name: str,
        outcome: OutcomeSignal | None = None,
        has_judge: bool = True,
        budget: QueryBudget | None = None,
    ) -> None:
        self._settings = settings
        self._app_name = app_name
        self._outcome = outcome if settings.signals_table else None
        self._has_judge = has_judge
        self._jobs = Jobs(settings.project_id, settings.dataset_location, settings.max_bytes_billed, budget)
        self._fetcher = Fetcher(self._jobs, settings.events_table)
        self._verdicts = quoted(settings.own_table("verdicts"))
        self._cycles = quoted(settings.own_table("cycles"))
        self._listed: dict[tuple[str | None, ...], Picked] = {}
        self._served: dict[str, Served] = {}

    def count_unprocessed(self) -> Count:
        """Settled sessions that began in the window and are not processed."""
        return self._count(sql.count_unprocessed(self._sessions, self._verdicts), [])

    def pick(
        self, limit: int, live_version: int, lookback_hours: float | None = None, by_hand: bool = False
    ) -> SessionPick:
        """Picks unprocessed, settled sessions, preferring those with the outcome signal, then the live version's.

        `by_hand` also takes unsettled sessions whose last turn has ended, and tops up with processed ones.
        """
        values = parameters(version=str(live_version), by_hand=by_hand)
        return self._pick(sql.pick_sample(self._sessions, self._verdicts), values, limit, lookback_hours)

    def fetch(self, pick: SessionPick) -> list[Session]:
        """Reads the picked sessions, in order.

        An unreadable session comes back with no turns. It needs a verdict too, or it would be picked again.
        """
        return self._fetcher.sessions(pick.sessions)

    def count_served_by(self, version: int) -> Count:
        """Settled sessions in the window, processed or not, whose every turn was served by this version."""
        return self._count(sql.count_served_by(self._sessions), parameters(version=str(version)))

    def pick_served_by(self, version: int, limit: int, until: datetime | None = None) -> SessionPick:
        values = parameters(version=str(version), until=until or now())
        return self._pick(sql.pick_served_by(self._sessions), values, limit)

    def list_served(
        self, versions: Sequence[int], since: datetime, until: datetime, most_each: int, needs_signal: bool = False
    ) -> list[Session]:
        """Lists the settled sessions that began in [since, until) and were served by one of `versions` throughout.

        A stable hash chooses and orders them. Each holds only its ids, version, start and signals.
        """
        named = {f"version_{number}": str(version) for number, version in enumerate(dict.fromkeys(versions))}
        values = parameters(most=most_each, until=until, needs_signal=needs_signal, **named)
        text = sql.list_served(self._sessions, len(named))

        def query(start: datetime) -> Query:
            return self._query("Listing", text, values, start)

        start = narrowed(
            since,
            min(until - timedelta.resolution, now()),
            lambda start: self._jobs.fits(query(start), self._fetcher.table),
        )
        if start > since:
            log.warning("The cap on bytes billed leaves out the sessions from before %s.", start.date())
        listed, self._served = [], {}
        for row in sorted(self._jobs.run(query(start), "canary"), key=lambda row: row["session_key"]):
            picked = Picked.of(row, self._settled_before())
            known = {name: row[name] for name in (*IDS, "started_at", "prompt_version")}
            listed.append(Session(**known, signals=picked.signals, turns=[]))
            self._listed[_ids(listed[-1])] = picked
            self._served[row["prompt_version"]] = Served(row["total"], row["total_signalled"])
        return listed

    def count_listed(self, version: int) -> Served:
        """The totals that the last `list_served` found for this version, before its limit. Runs no query."""
        return self._served.get(str(version), Served(0, 0))

    def read(self, listed: Sequence[Session]) -> list[Session]:
        """Reads listed sessions whole. BigQuery bills every day that they touch, so read many in one call."""
        return self._fetcher.sessions([self._listed[_ids(session)] for session in listed], "canary")

    def record_verdicts(self, cycle_id: str, judged: Mapping[str, tuple[Session, Verdict]]) -> None:
        """Marks sessions as processed, storing no text. A row is replaced only if its outcome signal has changed."""
        rows = [
            verdict.model_dump()
            | session.model_dump(include={*IDS, "prompt_version"})
            | {"session_key": key, "passed": verdict.passed, "outcome": self._outcome_of(session)}
            for key, (session, verdict) in judged.items()
        ]
        recorded_at = now()
        first_at = min((session.started_at or self._since() for session, _ in judged.values()), default=recorded_at)
        # Scanning further back could match an old row that the count cannot see, so its session would stay unprocessed.
        values = parameters(cycle_id=cycle_id, recorded_at=recorded_at, scan_from=first_at - MARGIN)
        for start in range(0, len(rows), _VERDICTS_PER_STATEMENT):
            batch = rows_parameter("verdicts", sql.VERDICT_COLUMNS, rows[start : start + _VERDICTS_PER_STATEMENT])
            what = f"Recording verdicts in {self._settings.own_table('verdicts')}"
            self._jobs.run(Query(what, sql.record_verdicts(self._verdicts), [batch, *values]), "record")

    def record_cycle(self, row: CycleRow) -> None:
        """Adds or updates the cycle's row. A field that is None keeps its value, so a repeat undoes no measurement."""
        what = f"Recording the cycle in {self._settings.own_table('cycles')}"
        values = row_parameters(sql.CYCLE_COLUMNS, row.model_dump())
        self._jobs.run(Query(what, sql.record_cycle(self._cycles), values), "record")

    @cached_property
    def _signals(self) -> SignalsJoin:
        if not (table := self._settings.signals_table):
            return SignalsJoin(NO_SIGNALS, [])
        quoted(table)
        return signals_join(table, self._jobs.columns(table), self._outcome)

    @property
    def _sessions(self) -> str:
        return f"{sql.sessions_in_window(quoted(self._settings.events_table))},{self._signals.sql}"

    def _outcome_of(self, session: Session) -> float | None:
        value = self._outcome.value(session) if self._outcome else None
        return None if value is None else float(value)

    def _query(
        self, verb: str, text: str, values: list[Parameter], since: datetime, margin: timedelta = MARGIN
    ) -> Query:
        bounds = window(self._app_name, since, self._settled_before(), margin)
        return Query(
            f"{verb} sessions in {self._settings.events_table}", text, [*bounds, *self._signals.values, *values]
        )

    def _narrowed(self, query: Callable[[datetime], Query], lookback_hours: float | None = None) -> datetime:
        """The earliest start that the byte cap allows for `query`.

        Without an outcome signal, it is also limited to the days that one fetch can read. With one, older days count
        too, because feedback can arrive late.
        """

        def fits(start: datetime) -> bool:
            is_wanted = bool(self._outcome) or self._fetcher.fits(start.date(), now().date())
            return is_wanted and self._jobs.fits(query(start), self._fetcher.table)

        return narrowed(self._since(lookback_hours), self._settled_before(), fits)

    def _count(self, text: str, values: list[Parameter]) -> Count:
        def query(start: datetime) -> Query:
            wanted = [*values, *parameters(wanted_since=start)]
            return self._query("Counting", text, wanted, start - MARGIN, margin=timedelta())

        billed_before = self._jobs.billed_bytes
        days = {row["first_at"].date(): row for row in self._jobs.run(query(self._narrowed(query)))}
        spans = widest_spans((day for day, row in days.items() if row["wanted"]), self._fetcher.fits)
        counts = (self._drawable([row for day, row in days.items() if first <= day <= last]) for first, last in spans)
        usd = usd_of(self._jobs.billed_bytes - billed_before)
        return Count(max(counts, default=0), usd, self._volume(list(days.values())))

    def _drawable(self, days: list[dict[str, Any]]) -> int:
        """Counts the sessions that a cycle could use.

        If an outcome signal is set, a cycle needs some sessions that have it. Without a judge it can score only those.
        """
        wanted, signalled = (sum(int(day[name]) for day in days) for name in ("wanted", "wanted_signalled"))
        return wanted if not self._outcome or (self._has_judge and signalled) else signalled

    def _volume(self, days: list[dict[str, Any]]) -> Volume:
        if not days:
            return Volume(sessions_per_day=0, signalled_share=0)
        total, signalled = (sum(day[name] for day in days) for name in ("total", "signalled"))
        span = max(self._settled_before() - min(day["first_at"] for day in days), _LEAST_COUNTED_SPAN)
        return Volume(sessions_per_day=total / (span / DAY), signalled_share=signalled / total)

    def _pick(self, text: str, values: list[Parameter], limit: int, lookback_hours: float | None = None) -> SessionPick:
        """Picks the best-ranked sessions within a span of days that one fetch can read."""

        def query(start: datetime) -> Query:
            # Ask for enough rows that a single day could fill the sample.
            most = max(limit, min(2 * limit * ((now() - start).days + 2), _MOST_PICKED_ROWS))
            return self._query("Sampling", text, [*values, *parameters(most=most)], start)

        rows = self._jobs.run(query(self._narrowed(query, lookback_hours)))
        ranked = [(row["tier"], Picked.of(row, self._settled_before())) for row in rows]
        choices = [
            [(tier, each) for tier, each in ranked if first <= each.days[0] and each.days[-1] <= last][:limit]
            for first, last in widest_spans((day for _, each in ranked for day in each.days), self._fetcher.fits)
        ]
        best = max(choices, key=lambda choice: _worth([tier for tier, _ in choice]), default=[])
        # Signals are redacted because a pick is stored without user ids, so erasure could not find them later.
        redactor = Redactor(outcome_signal=self._outcome.name if self._outcome else None)
        picked = (each for _, each in best or ranked[:limit])
        return SessionPick(
            sessions=[each.model_copy(update={"signals": redactor.signals(each.signals)}) for each in picked]
        )

    def _since(self, lookback_hours: float | None = None) -> datetime:
        return now() - timedelta(hours=lookback_hours or self._settings.lookback_hours)

    def _settled_before(self) -> datetime:
        return now() - timedelta(minutes=self._settings.settle_minutes)


def _worth(tiers: list[int]) -> tuple[int, int, int]:
    return sum(tier < sql.UNSIGNALLED_TIER for tier in tiers), len(tiers), -sum(tiers)


def _ids(session: Session) -> tuple[str | None, ...]:
    return tuple(getattr(session, name) for name in IDS)
