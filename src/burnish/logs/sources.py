"""Reading sessions from files, folders, BigQuery and Tempo."""

import contextlib
import gc
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import ModuleType

from burnish.core.defaults import DEFAULT_TABLE_LIMIT, DEFAULT_TABLE_PERIOD
from burnish.core.errors import InputError, missing_extra
from burnish.core.progress import log, track
from burnish.core.records import now
from burnish.core.session import Session
from burnish.logs.conversations import conversations, started, with_context
from burnish.logs.formats import KNOWN_FORMATS, Logs
from burnish.logs.signals import with_signals_from
from burnish.logs.values import hex_id

_TABLE, _TEMPO = "bq://", "tempo+"
_LOG_FILE = re.compile(r"(?i)[^.].*\.(jsonl?|ndjson|csv|tsv|parquet)(\.gz)?")
_PROBLEMS_SHOWN = 10


@dataclass
class Reading:
    sessions: list[Session] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """A message for each line, trace or session that was skipped."""


def read_sessions(
    sources: Sequence[str],
    app_name: str | None = None,
    period: str | None = None,
    limit: int | None = None,
    signals: str | Path | None = None,
) -> Reading:
    """Reads sessions. The options narrow only a service's search, so pass the result to `select` too."""
    services = [source for source in sources if source.startswith((_TABLE, _TEMPO))]
    if services and not period:
        log.info("Reading the sessions that began in the last %s, which is the default.", DEFAULT_TABLE_PERIOD)
    since = _start_of(period or DEFAULT_TABLE_PERIOD) or datetime.fromtimestamp(0, UTC)
    most = limit or DEFAULT_TABLE_LIMIT
    logs, tabled = Logs(), []
    for source in services:
        if source.startswith(_TABLE):
            tabled += (found := _bigquery(source).newest_sessions(source.removeprefix(_TABLE), app_name, since, most))
            _note_the_default(len(found), limit, "sessions")
        else:
            # A trace's app is known only once it is fetched.
            count = _read_tempo(logs, source, since, max(most, DEFAULT_TABLE_LIMIT) if app_name else most)
            _note_the_default(count, None if app_name else limit, "traces")
    with _uncollected():
        _read_files(logs, sources)
        sessions = [*logs.whole(), *conversations(logs.runs()), *_readable(tabled, logs.problems)]
    if not sessions and not logs.problems:
        whose = f" of {app_name!r}" if app_name else ""
        when = f"No session{whose} began in the time period ({period or DEFAULT_TABLE_PERIOD})."
        raise InputError(f"No data in {_names(sources)}. {when if services else 'There are no rows of any run.'}")
    reading = _reading(sources, sessions, logs.problems)
    if not signals:
        return reading
    # Another app may use the same ids.
    is_named = app_name and any(app_name in _app_names(session) for session in sessions)
    own = of_project(sessions, app_name) if app_name and is_named else sessions
    return Reading(with_signals_from(Path(signals), own), logs.problems)


def read_traces(
    sources: Sequence[str], lookback_minutes: int, limit: int | None = None, trace_id: str | None = None
) -> Reading:
    """One Session for each run of an agent, oldest first: its last turn is the run, and any before it are context.

    `limit` keeps the newest. `lookback_minutes` bounds the search of a service, and not files.
    """
    wanted = hex_id(trace_id) if trace_id else None
    since = datetime.fromtimestamp(max(now().timestamp() - 60 * lookback_minutes, 0), UTC)
    most = limit or DEFAULT_TABLE_LIMIT
    logs, runs = Logs(), []
    for source in sources:
        if source.startswith(_TABLE):
            found = _bigquery(source).newest_runs(source.removeprefix(_TABLE), since, most, wanted)
            runs += _readable(found, logs.problems)
            _note_the_default(len(found), limit, "traces")
        elif source.startswith(_TEMPO):
            _note_the_default(_read_tempo(logs, source, since, most, wanted), limit, "traces")
    with _uncollected():
        _read_files(logs, sources)
        runs += [*logs.whole(), *with_context(logs.runs())]
    reading = _reading(sources, sorted(runs, key=started), logs.problems)
    chosen = [run for run in reading.sessions if not wanted or hex_id(run.trace_id or run.session_id) == wanted]
    return Reading(chosen[-limit:] if limit else chosen, reading.problems)


def _reading(sources: Sequence[str], sessions: list[Session], problems: list[str]) -> Reading:
    if problems and not sessions:
        raise InputError(f"No data in {_names(sources)}. {problems[0]}. {KNOWN_FORMATS}")
    for problem in problems[:_PROBLEMS_SHOWN]:
        log.warning("Skipped %s", problem)
    if len(problems) > 1:
        log.warning("Skipped %d in all.", len(problems))
    if blank := sum(each.truncated and not any(turn.user for turn in each.turns) for each in sessions):
        log.warning(
            "%d of %d lack the user's message: content was not recorded, or was cut. In traces, ADK needs "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, and Pydantic AI include_content.",
            *(blank, len(sessions)),
        )
    return Reading(sessions, problems)


def without_password(source: str) -> str:
    return re.sub(r"://[^/]*@", "://", source)


def _names(sources: Sequence[str]) -> str:
    return ", ".join(map(without_password, sources))


def _note_the_default(count: int, limit: int | None, what: str) -> None:
    if not limit and count >= DEFAULT_TABLE_LIMIT:
        log.info("Read only the newest %d %s, which is the default. --limit changes it.", count, what)


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Pauses the garbage collector. Reading makes millions of objects and no cycles, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This moves what was read to the oldest generation, so that the next collection does not walk it either.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def _read_files(logs: Logs, sources: Sequence[str]) -> None:
    for source in dict.fromkeys(source for source in sources if not source.startswith((_TABLE, _TEMPO))):
        if "://" in source:
            kinds = "a file, a folder, bq://PROJECT.DATASET.TABLE or tempo+http://HOST:PORT"
            raise InputError(f"{without_password(source)}: a source is {kinds}.")
        path = Path(source)
        if not path.exists():
            raise InputError(f"{source}: no such file or folder.")
        inside = (file for file in path.rglob("*") if _LOG_FILE.fullmatch(file.name) and file.is_file())
        for file in track(sorted(inside), "Reading files") if path.is_dir() else [path]:
            logs.read(file)


def _bigquery(source: str) -> ModuleType:
    try:
        import burnish.cloud.bigquery_source as module
    except ImportError as error:
        raise missing_extra(f"Reading {source}", "serve") from error
    return module


def _readable(sessions: list[Session], problems: list[str]) -> list[Session]:
    problems += [f"session {each.session_id}: {each.failure}" for each in sessions if not each.turns]
    return [each for each in sessions if each.turns]


def _read_tempo(logs: Logs, source: str, since: datetime, most: int, trace_id: str | None = None) -> int:
    """Returns how many agents' traces it read."""
    from burnish.logs.tempo import Tempo

    if trace_id and not re.fullmatch(r"[0-9a-f]{32}", trace_id):
        raise InputError(f"{trace_id!r} is not a trace id, which has up to 32 hex digits.")
    count = 0
    with contextlib.closing(Tempo(source)) as tempo:
        for each in [trace_id] if trace_id else tempo.search(since, now()):
            spans, partial = tempo.trace(each)
            if any(span.role for span in spans):
                logs.add_spans(spans, f"trace {each}", partial)
                count += 1
            if count == most:
                break
    return count


def of_project(sessions: list[Session], app_name: str) -> list[Session]:
    """Drops other apps' sessions. One that names no app is kept, unless the logs hold another app too."""
    others = [session for session in sessions if _app_names(session) and app_name not in _app_names(session)]
    if not others:
        return sessions
    if not (own := [session for session in sessions if app_name in _app_names(session)]):
        raise InputError(f"{_no_data(app_name, others)}. If that is this agent, set app_name to it in the config.")
    log.info("Left out %d of %d sessions, which are not from %r.", len(sessions) - len(own), len(sessions), app_name)
    return own


def _app_names(session: Session) -> set[str]:
    return {name for name in (session.app_name, session.agent, session.agent_id) if name}


def _no_data(app_name: str, sessions: list[Session]) -> str:
    names = sorted({name[:60] for session in sessions for name in _app_names(session)})
    return f"No data for {app_name!r}. The sessions are from: {', '.join(names[:20]) or 'no app'}"


def select(
    sessions: list[Session], app_name: str | None = None, period: str | None = None, limit: int | None = None
) -> list[Session]:
    """One app's sessions from the last `period`, such as "24h"; at most the newest `limit`, in their order."""
    if app_name:
        if not (own := [session for session in sessions if app_name in _app_names(session)]):
            raise InputError(_no_data(app_name, sessions))
        sessions = own
    if period and (since := _start_of(period)):
        sessions = [session for session in sessions if started(session) >= since.timestamp()]
        if not sessions:
            raise InputError(f"No data: no session is known to have started in the last {period}.")
    if limit is not None:
        newest = sorted(range(len(sessions)), key=lambda index: started(sessions[index]))[-limit:]
        sessions = [sessions[index] for index in sorted(newest)]
    return sessions


def _start_of(period: str) -> datetime | None:
    if period.lower() == "all":
        return None
    match = re.fullmatch(r"(\d{1,5}) ?([mhd])", period.strip().lower())
    if not match:
        raise InputError(f"--time-period {period!r}: expected a form such as 30m, 24h, 7d or all.")
    return now() - timedelta(**{{"m": "minutes", "h": "hours", "d": "days"}[match[2]]: int(match[1])})
