"""The SQL that gives sessions their signals from a table, by the rules of `logs.signals`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from burnish.cloud.bigquery_jobs import Parameter, parameters, quoted
from burnish.core.errors import InputError
from burnish.logs.signals import BLANKS, DECIMAL_COMMA, WORDS, Signals
from burnish.logs.values import column_name
from burnish.scoring.outcomes import OutcomeSignal

_VALUE_TYPES = ("STRING", "BOOLEAN", "BOOL", "INTEGER", "INT64", "FLOAT", "FLOAT64", "NUMERIC", "BIGNUMERIC")
_TIME_TYPES = ("TIMESTAMP", "DATETIME")
# Only plain column names are read, because they are written into the SQL.
_PLAIN_NAME = re.compile(r"[\w -]+")
_NUMBER = r"^[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(e[-+]?[0-9]{1,2})?$"
_STRAY_SHARE = 0.1

NO_SIGNALS = """
signalled AS (SELECT *, CAST(NULL AS STRING) AS signals, CAST(NULL AS FLOAT64) AS outcome FROM candidates)"""


@dataclass(frozen=True)
class SignalsJoin:
    sql: str
    """Defines `signalled`: the candidates, with `signals` as text and the outcome signal as a number."""
    values: list[Parameter]


def signals_join(table: str, columns: Mapping[str, str], outcome: OutcomeSignal | None) -> SignalsJoin:
    """`columns` gives each column's type, with the one that partitions the table first."""
    plain = [name for name in columns if _PLAIN_NAME.fullmatch(name)]
    times = [name for name in plain if columns[name] in _TIME_TYPES]
    time = next((name for name in times if name.lower() == "timestamp"), times[0] if times else None)
    typed = {column_name(name): name for name in plain if columns[name] in _VALUE_TYPES}
    signals = {name: column for name, column in typed.items() if name != "id" and not name.endswith("_id")}
    needs = {
        "column session_id": "session_id" in typed,
        "TIMESTAMP column that says when a row was written": time,
        "column of numbers, booleans or words to read as a signal": signals,
    }
    if outcome:
        needs[f"column for the outcome_signal {outcome.name!r}"] = column_name(outcome.name) in signals
    if lacking := next((need for need, found in needs.items() if not found), None):
        has = ", ".join(f"{name} ({kind})" for name, kind in list(columns.items())[:20]) or "none"
        raise InputError(f"The signals table {table} has no {lacking}. Its columns are: {has}.")
    assert time
    values = parameters(
        outcome=column_name(outcome.name) if outcome else "",
        outcome_ends_at_one=bool(outcome and outcome.threshold is None),
        good_words=[word for word, good in WORDS.items() if good],
        bad_words=[word for word, good in WORDS.items() if not good],
        blanks=list(BLANKS),
    )
    return SignalsJoin(_sql(quoted(table), typed["session_id"], time, columns[time], signals), values)


def read_signals(text: str | None) -> Signals:
    cells = (cell.split("=") for cell in text.split(",")) if text else ()
    return {name: WORDS[said] if said in WORDS else float(said) for name, said in cells}


def _sql(table: str, session_id: str, time: str, time_type: str, signals: Mapping[str, str]) -> str:
    cells = "\n  UNION ALL\n".join(
        f"  SELECT signalled_id, written_at, '{name}' AS name, LOWER(TRIM(cell_{place})) AS cell FROM signal_rows"
        for place, name in enumerate(signals)
    )
    texts = ", ".join(f"CAST(`{column}` AS STRING) AS cell_{place}" for place, column in enumerate(signals.values()))
    return rf"""
signal_rows AS (
  SELECT TRIM(CAST(`{session_id}` AS STRING)) AS signalled_id, `{time}` AS written_at, {texts}
  FROM {table}
  WHERE `{time}` >= CAST(@scan_from AS {time_type})
),
cells AS (
{cells}
),
understood AS (
  SELECT signalled_id, written_at, name,
    CASE
      WHEN REGEXP_REPLACE(cell, r'[\s-]+', '_') IN UNNEST(@good_words) THEN 'true'
      WHEN REGEXP_REPLACE(cell, r'[\s-]+', '_') IN UNNEST(@bad_words) THEN 'false'
      WHEN REGEXP_CONTAINS(cell, r'{_NUMBER}') THEN cell
      WHEN REGEXP_CONTAINS(cell, r'^{DECIMAL_COMMA.pattern}$') AND LENGTH(cell) < 30 THEN REPLACE(cell, ',', '.')
    END AS said
  FROM cells
  WHERE cell IS NOT NULL AND NOT cell IN UNNEST(@blanks)
),
-- A column of comments is no signal, even if one says "Good". In a column that runs from 0 to 1, a rare 7 is a stray.
signal_columns AS (
  SELECT name AS signal_name,
    name = @outcome AND @outcome_ends_at_one
      AND COUNTIF(SAFE_CAST(said AS FLOAT64) > 1) <= {_STRAY_SHARE} * COUNT(said) AS ends_at_one
  FROM understood
  GROUP BY name
  HAVING name = @outcome OR 2 * COUNT(said) > COUNT(*)
),
latest AS (
  SELECT signalled_id, name, said
  FROM understood JOIN signal_columns ON name = signal_name
  WHERE said IS NOT NULL AND NOT (ends_at_one AND IFNULL(SAFE_CAST(said AS FLOAT64), 0) > 1)
  QUALIFY ROW_NUMBER() OVER (PARTITION BY signalled_id, name ORDER BY written_at DESC, said) = 1
),
by_session AS (
  SELECT signalled_id, STRING_AGG(CONCAT(name, '=', said), ',') AS signals,
    MAX(IF(name = @outcome, CASE said WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE SAFE_CAST(said AS FLOAT64) END, NULL))
      AS outcome
  FROM latest
  GROUP BY signalled_id
),
-- If two sessions share an id, a signal could belong to either, so neither gets it.
namesakes AS (SELECT *, COUNT(*) OVER (PARTITION BY session_id) AS with_this_id FROM candidates),
signalled AS (
  SELECT namesakes.*, signals, outcome
  FROM namesakes LEFT JOIN by_session ON session_id = signalled_id AND with_this_id = 1
)"""
