"""Running queries: values go in as parameters, and no query may bill more than the cap."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from google.api_core.exceptions import GoogleAPICallError, NotFound
from google.cloud import bigquery
from google.cloud.bigquery.retry import DEFAULT_JOB_RETRY, DEFAULT_RETRY

from burnish.cloud.bigquery_costs import QueryBudget
from burnish.cloud.calls import calling
from burnish.core.errors import DeniedError, InputError

Parameter = bigquery.ScalarQueryParameter | bigquery.ArrayQueryParameter

_TABLE_NAME = re.compile(r"[a-z0-9][a-z0-9.:-]*\.[\w-]+\.[\w-]+")
_SQL_TYPES = {bool: "BOOL", int: "INT64", str: "STRING", datetime: "TIMESTAMP"}
# The client's defaults keep trying for longer than a function lives.
_REQUEST_SECONDS = 30
_RETRY_SECONDS = 60
_QUERY_SECONDS = 240
# Today's partition grows between a dry run and the query that it planned.
_USABLE_SHARE_OF_CAP = 0.9

Purpose = Literal["cycle", "canary", "record"]
"""Decides what a spent daily budget does: it stops "cycle" queries, lets "canary" overdraw, and ignores "record"."""


class Query(NamedTuple):
    what: str
    sql: str
    values: Sequence[Parameter]


def quoted(table: str) -> str:
    """Checks and quotes a table's name, which SQL cannot take as a parameter."""
    if not _TABLE_NAME.fullmatch(table):
        raise InputError(f"{table!r} is not a BigQuery table. Expected PROJECT.DATASET.TABLE.")
    return f"`{table}`"


def parameters(**values: bool | int | str | datetime | list[str]) -> list[Parameter]:
    return [
        bigquery.ArrayQueryParameter(name, "STRING", value)
        if isinstance(value, list)
        else bigquery.ScalarQueryParameter(name, _SQL_TYPES[type(value)], value)
        for name, value in values.items()
    ]


def row_parameters(columns: Mapping[str, str], row: Mapping[str, Any]) -> list[bigquery.ScalarQueryParameter]:
    """One parameter for each column. The types come from `columns`, because a null value has none."""
    return [bigquery.ScalarQueryParameter(name, kind, row[name]) for name, kind in columns.items()]


def rows_parameter(name: str, columns: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> Parameter:
    structs = [bigquery.StructQueryParameter(None, *row_parameters(columns, row)) for row in rows]
    return bigquery.ArrayQueryParameter(name, "STRUCT", structs)


class Jobs:
    def __init__(
        self, project_id: str, location: str | None, max_bytes_billed: int, budget: QueryBudget | None = None
    ) -> None:
        """`project_id` runs the queries and pays for them."""
        self._project_id = project_id
        self._location = location
        self._max_bytes_billed = max_bytes_billed
        self._budget = budget
        self._tables: dict[str, bigquery.Table] = {}
        self.billed_bytes = 0
        self._retry = DEFAULT_RETRY.with_timeout(_RETRY_SECONDS)

    @cached_property
    def _client(self) -> bigquery.Client:
        return bigquery.Client(project=self._project_id, location=self._location)

    def run(self, query: Query, purpose: Purpose = "cycle") -> list[dict[str, Any]]:
        """A failed job may be run again, so a statement that writes must be idempotent."""
        estimate, overdrawn = self._max_bytes_billed, False
        if self._budget and purpose != "record" and not self._budget.covers(estimate):
            estimate = self._estimate(query)
            # BigQuery refuses a query over the byte cap at no cost, and that error names the real cause.
            if estimate <= self._max_bytes_billed:
                overdrawn = self._budget.allow(query.what, estimate, may_overdraw=purpose == "canary")
        config = bigquery.QueryJobConfig(
            query_parameters=list(query.values),
            maximum_bytes_billed=self._max_bytes_billed,
            job_timeout_ms=_QUERY_SECONDS * 1000,
            labels={"tool": "burnish"},
        )
        job_retry = DEFAULT_JOB_RETRY.with_timeout(_RETRY_SECONDS)
        with self._explaining(query.what):
            job = self._client.query(
                query.sql, config, retry=self._retry, timeout=_REQUEST_SECONDS, job_retry=job_retry
            )
            try:
                return [dict(row) for row in job.result(retry=self._retry, timeout=_QUERY_SECONDS, job_retry=job_retry)]
            finally:
                # A job that we stop waiting for is billed all the same.
                billed = (job.total_bytes_billed or 0) if job.state == "DONE" else estimate
                self.billed_bytes += billed
                if self._budget:
                    self._budget.charge(billed, overdrawn)

    def fits(self, query: Query, events: str) -> bool:
        """Whether the query would stay under the byte cap. Skips the dry run if the whole `events` table is small."""
        usable, table = _USABLE_SHARE_OF_CAP * self._max_bytes_billed, self._table(events)
        is_small = table.table_type == "TABLE" and (table.num_bytes or 0) <= usable / 2
        return is_small or self._estimate(query) <= usable

    def _estimate(self, query: Query) -> int:
        """The bytes that the query would read, from a free dry run."""
        config = bigquery.QueryJobConfig(query_parameters=list(query.values), dry_run=True, use_query_cache=False)
        with self._explaining(query.what):
            job = self._client.query(query.sql, config, retry=self._retry, timeout=_REQUEST_SECONDS)
        return int(job.total_bytes_processed or 0)

    def columns(self, table: str) -> dict[str, str]:
        """Each column's type, with the one that partitions the table first."""
        found = self._table(table)
        partition = found.time_partitioning.field if found.time_partitioning else None
        return {
            column.name: "ARRAY" if column.mode == "REPEATED" else column.field_type
            for column in sorted(found.schema, key=lambda column: column.name != partition)
        }

    def _table(self, table: str) -> bigquery.Table:
        if table not in self._tables:
            with self._explaining(f"Reading the schema of {table}"):
                self._tables[table] = self._client.get_table(table, retry=self._retry, timeout=_REQUEST_SECONDS)
        return self._tables[table]

    def require_table_or_its_dataset(self, table: str) -> None:
        with self._explaining(f"Looking for {table}"):
            try:
                self._client.get_table(table, retry=self._retry, timeout=_REQUEST_SECONDS)
            except NotFound:
                self._client.get_dataset(table.rpartition(".")[0], retry=self._retry, timeout=_REQUEST_SECONDS)

    @contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        with calling(what):
            try:
                yield
            except NotFound as error:
                raise InputError(
                    f"{what}: BigQuery finds no such dataset or table. Check the names and DATASET_LOCATION. "
                    f"It says: {error.message}"
                ) from error
            except GoogleAPICallError as error:
                over = [each for each in error.errors if each.get("reason") == "bytesBilledLimitExceeded"]
                if not over:
                    raise
                raise DeniedError(
                    f"{what} would bill more than the cap of {self._max_bytes_billed:,} bytes, so it did not run. "
                    "Raise BURNISH_MAX_BYTES_BILLED (max_bytes_billed in Terraform), partition the table by day, or "
                    f"read a shorter --time-period. BigQuery says: {over[0].get('message')}"
                ) from error
