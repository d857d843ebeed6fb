"""Logging an agent's sessions to BigQuery, through ADK's own plugin."""

import logging
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from burnish.cloud.settings import Settings
from burnish.core.errors import InputError, ServiceError, describe, missing_extra
from burnish.core.importing import IS_INSPECTING
from burnish.core.progress import log

if TYPE_CHECKING:
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.plugins.bigquery_agent_analytics_plugin import BigQueryAgentAnalyticsPlugin

_PLUGIN_LOGGER = "google_adk.google.adk.plugins.bigquery_agent_analytics_plugin"


def logging_plugins() -> list["BasePlugin"]:
    """The plugins for an App: ADK's BigQuery plugin if PROJECT_ID and DATASET_ID are set. It connects on first use."""
    try:
        return [_plugin(settings)] if (settings := _settings()) else []
    except InputError:
        # Evaluation leaves the plugin out, and so needs neither its extra nor its settings.
        if IS_INSPECTING.get():
            return []
        raise


@asynccontextmanager
async def checked_logging() -> AsyncIterator[list["BasePlugin"]]:
    """Like `logging_plugins`, for one run. Raises the failures that the plugin would hide from the agent."""
    if not (settings := _settings()):
        yield []
        return
    table, ready, errors = settings.events_table, threading.Event(), _LastError()
    plugin = _plugin(settings, on_schema_ready=ready.set)
    _require_bigquery(settings)
    logging.getLogger(_PLUGIN_LOGGER).addHandler(errors)
    try:
        async with plugin:
            if not ready.is_set():
                raise ServiceError(f"Cannot log to {table}, so the agent was not run. {errors.message}")
            log.info("Logging to %s.", table)
            yield [plugin]
    finally:
        logging.getLogger(_PLUGIN_LOGGER).removeHandler(errors)
    if dropped := {reason: count for reason, count in plugin.get_drop_stats().items() if count}:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in dropped.items())
        raise ServiceError(f"{sum(dropped.values())} rows did not reach {table} ({reasons}). {errors.message}")


def _settings() -> Settings | None:
    """None unless DATASET_ID is set too, because PROJECT_ID alone only chooses where Gemini runs."""
    return Settings.from_environment() if os.environ.get("PROJECT_ID") and os.environ.get("DATASET_ID") else None


def _plugin(settings: Settings, **options: Any) -> "BigQueryAgentAnalyticsPlugin":
    try:
        from google.adk.plugins import bigquery_agent_analytics_plugin as analytics
    except ImportError as error:
        raise missing_extra("Logging to BigQuery, which PROJECT_ID and DATASET_ID ask for,", "serve") from error
    # Burnish reads none of the plugin's views, and making them takes rights over the whole dataset.
    config = analytics.BigQueryLoggerConfig(create_views=False, **options)
    return analytics.BigQueryAgentAnalyticsPlugin(
        settings.project_id, settings.dataset_id, settings.table_id, config, settings.dataset_location or "US"
    )


def _require_bigquery(settings: Settings) -> None:
    """Fails fast if BigQuery cannot be reached, which the plugin would retry for ten minutes in silence."""
    from burnish.cloud.bigquery_jobs import Jobs

    jobs = Jobs(settings.project_id, settings.dataset_location, settings.max_bytes_billed)
    jobs.require_table_or_its_dataset(settings.events_table)


class _LastError(logging.Handler):
    """Keeps the last error that the plugin logged, because it reports the cause of a failure nowhere else."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.message = ""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        self.message = describe(error) if error else " ".join(record.getMessage().split())[:400]
