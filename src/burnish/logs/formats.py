"""Telling a record's format, and gathering the records of every source until they can make sessions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from burnish.core.errors import InputError, describe
from burnish.core.near_misses import require_known_keys
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.core.session import Session, Turn
from burnish.logs import agents_sdk, langfuse, phoenix, spans, transcripts
from burnish.logs.adk_log import PluginLog
from burnish.logs.adk_rows import decode_row
from burnish.logs.adk_runs import runs_of
from burnish.logs.chat_records import Recent
from burnish.logs.closing import last_words
from burnish.logs.histories import Histories
from burnish.logs.ids import id_from_content
from burnish.logs.scores import LoggedScore, LoggedScores
from burnish.logs.signals import signals_of
from burnish.logs.spans import Span
from burnish.logs.streams import records
from burnish.logs.thread_sessions import sessions_of
from burnish.logs.trace_calls import with_resumptions
from burnish.logs.trace_runs import TraceRun, find_runs
from burnish.logs.trace_sessions import to_session
from burnish.logs.values import MALFORMED, in_snake_case, load

KNOWN_FORMATS = (
    "Burnish reads messages, bare or in a record (OpenAI chat, OpenAI Responses items, Anthropic, LangChain and "
    "LangGraph, Gemini contents), Langfuse exports, OpenInference traces (OTLP JSON, Phoenix), OpenAI Agents SDK "
    "spans, OpenTelemetry GenAI traces (OTLP JSON, Tempo, Jaeger), the ADK plugin's rows, ADK's saved sessions, "
    "tau-bench trajectories and its own sessions."
)
_TRACE_IDS = ("trace_id", "traceId", "context.trace_id")
_ENVELOPES = ("events", "rows", "data", "trace", "result", "sessions", "traces", "spans")
_EVAL_SET = "an ADK eval set, which is not a log; `burnish golden import` reads it"
_OTHER_FORMATS = {
    "resourceLogs": "OpenTelemetry logs, not traces",
    "resourceMetrics": "OpenTelemetry metrics, not traces",
    **dict.fromkeys(("eval_cases", "evalCases", "expected_tool_use", "initial_state"), _EVAL_SET),
}
_UNNAMED = "\0"
"""The prefix of a temporary id for a conversation that has none. `_add_session` replaces such an id."""
_HOPELESS = 1000
"""A file is given up if this many records, from its start, cannot be read."""


class Logs:
    """Reads records of any format. Once every source is in, `whole` and `runs` give the sessions."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        """A message for each line, trace or session that was skipped."""
        self.sessions: dict[str | bytes, Session] = {}
        """The sessions that were logged whole and not as runs, without duplicates."""
        self._firsts: dict[str, Session] = {}
        self._made_ids: Counter[str] = Counter()
        self._histories = Histories()
        self._rows = PluginLog()
        self._traces: dict[str, dict[str, Span]] = defaultdict(dict)
        self._partial: set[str] = set()
        self._scores = LoggedScores()
        self._recognised = 0

    def read(self, path: Path) -> None:
        source, stem = str(path), path.name.partition(".")[0]
        recognised, problems, add_row = self._recognised, len(self.problems), self._rows.add
        for count, (line, record) in enumerate(records(path), 1):
            try:
                if isinstance(record, ValueError):
                    raise record
                # Nearly every record of a large log is a plugin row, and this decodes only the fields that count.
                try:
                    row = decode_row(record) if b'"event_type"' in record else None
                except (ValueError, RecursionError):
                    row = None
                if row is None:
                    self.add(load(record), f"{source}, line {line}", f"{_UNNAMED}{stem}-{count}")
                else:
                    add_row(row)
                    self._recognised += 1
            except MALFORMED as error:
                self.problems.append(f"{path}, line {line}: {_cause(error)}")
            if count == _HOPELESS and self._recognised == recognised:
                break
        self._histories.end_file(len(self.problems))
        if self._recognised == recognised and len(self.problems) > problems + 1:
            self.problems[problems:] = [f"{self.problems[problems]}; nothing else in the file could be read"]

    def add(self, value: Any, place: str, default_id: str) -> None:
        """Reads one record, or the records that it wraps."""
        try:
            wrapped = value if isinstance(value, list) else self._add(value, place, default_id)
        except (*MALFORMED, InputError) as error:
            self.problems.append(f"{place}: {_cause(error)}")
            # Its trace is marked as partial, so that the remaining spans are not scored as a whole run.
            self._partial.update(str(value[key]) for key in _TRACE_IDS if isinstance(value, dict) and key in value)
            return
        if isinstance(wrapped, dict):
            self.add(wrapped, place, default_id)
        elif wrapped and transcripts.is_a_conversation(wrapped):
            self.add({"messages": wrapped}, place, default_id)
        else:
            for number, item in enumerate(wrapped or [], 1):
                self.add(item, f"{place}, item {number}", f"{default_id}-{number}")

    def _add(self, record: Any, place: str, default_id: str) -> Any:
        if not isinstance(record, dict):
            raise ValueError("expected a JSON object")
        if record.get("object") in agents_sdk.OBJECTS:
            self.add_spans(agents_sdk.read(record), place)
            self._recognised += 1
            return None
        columns = in_snake_case(record)
        if "event_type" in columns:
            filled = {name: value for name, value in columns.items() if value != ""}
            self._rows.add(decode_row(msgspec.json.encode(filled)))
        elif "turns" in record:
            self._add_session(_own_session(record))
        elif "traj" in record:
            self._add_session(transcripts.from_trajectory(record, default_id))
        elif langfuse.is_a_record(columns):
            self.add_spans(langfuse.read(columns), place)
        elif phoenix.is_a_record(record):
            self.add_spans(phoenix.read(record), place)
        elif transcripts.holds_a_conversation(columns):
            self._histories.add(columns, place, default_id, len(self.problems))
        elif {"id", "app_name", "events"} <= columns.keys():
            self._add_session(transcripts.from_saved_session(record))
        elif any(key in record for key in spans.OTLP_KEYS):
            self.add_spans(spans.from_otlp(record), place)
        elif "traceID" in record and "spans" in record:
            self.add_spans(spans.from_jaeger(record), place)
        elif "start_time" in record and ("span_id" in record or "context" in record):
            self.add_spans([spans.from_flat(record)], place)
        elif record.get("status") == "PARTIAL" and "trace" in record:
            self.add_spans(spans.from_otlp(record["trace"]), place, partial=True)
        elif other := next((name for key, name in _OTHER_FORMATS.items() if key in record), None):
            raise ValueError(f"this is {other}")
        elif key := next((key for key in _ENVELOPES if isinstance(record.get(key), list | dict)), None):
            return record[key]
        else:
            raise ValueError(f"unknown format, with the keys {', '.join(key[:30] for key in list(record)[:6])}")
        self._recognised += 1
        return None

    def _add_session(self, session: Session) -> None:
        # Only sessions that share an id can be the same, so the first with each id is not hashed.
        first = self._firsts.setdefault(session.session_id, session)
        key = session.session_id if first is session else sha256(session.model_dump_json().encode()).digest()
        if key in self.sessions or (first is not session and first == session):
            return
        if session.session_id.startswith(_UNNAMED):
            self._made_ids[made := id_from_content(session)] += 1
            repeat = self._made_ids[made]
            session = session.model_copy(update={"session_id": made if repeat == 1 else f"{made}-{repeat}"})
        self.sessions[key] = session

    def whole(self) -> list[Session]:
        """The sessions that did not come as runs."""
        for session in self._histories.sessions(lambda place, error: self.problems.append(f"{place}: {_cause(error)}")):
            self._add_session(session)
        return list(self.sessions.values())

    def add_spans(self, found: Iterable[Span | LoggedScore], place: str, partial: bool = False) -> None:
        for span in found:
            if isinstance(span, LoggedScore):
                self._scores.add(span)
                continue
            if not (span.id and span.trace_id):
                self.problems.append(f"{place}: a span lacks its trace id or its own")
                self._partial.add(span.trace_id)
                continue
            # One export may have a span without the text that another has.
            trace = self._traces[span.trace_id]
            if span.id not in trace or len(span.attributes) >= len(trace[span.id].attributes):
                trace[span.id] = span
            if partial:
                self._partial.add(span.trace_id)

    def runs(self) -> Iterator[Session]:
        """One Session for each run in the rows and spans. It can be called once."""
        # A run that is in both the rows and the traces is read from the rows alone.
        in_rows: set[tuple[str, str | None]] = set()
        for invocation, inner in self._rows.drain():
            try:
                for session in runs_of(invocation, inner):
                    in_rows.update([(session.session_id, session.trace_id)] if self._traces else ())
                    yield session
            except MALFORMED as error:
                self.problems.append(f"session {invocation.session_id}: its rows are malformed: {_cause(error)}")
        yield from (each for each in self._traced() if (each.session_id, each.trace_id) not in in_rows)

    def _traced(self) -> Iterator[Session]:
        traces, has_runs, recent = len(self._traces), False, Recent()
        notes: Counter[str] = Counter()
        for run, span_ids in self._trace_runs():
            has_runs, spans = True, [*run.spans, *run.around]
            trace_id, partial = spans[0].trace_id, not self._partial.isdisjoint([span.trace_id for span in spans])
            try:
                found = sessions_of(run, partial, notes, recent) if run.is_whole_trace else [to_session(run, partial)]
                for each in found:
                    signals = self._scores and self._scores.signals(span_ids, trace_id, each.session_id)
                    yield each.model_copy(update={"signals": signals}) if signals else each
            except MALFORMED as error:
                self.problems.append(f"trace {trace_id}: {_cause(error)}")
        for note, count in notes.items():
            log.warning("Of the runs in the traces, %d %s.", count, note)
        if names := ", ".join(repr(name[:40]) for name in sorted(self._scores.unread)[:10]):
            log.info("Scores that are neither a number nor a word such as thumbs_down are left out: %s.", names)
        if traces and not has_runs:
            self.problems.append(f"{traces} traces: none has the gen_ai.* spans of an agent's run, nor OpenInference's")
        if self._scores and not traces:
            self.problems.append("the scores: their traces are not among the sources")

    def _trace_runs(self) -> Iterator[tuple[TraceRun, Iterable[str]]]:
        """Each run, with the ids of its trace's spans. A trace is freed once read, unless another may resume it."""
        resumable: list[TraceRun] = []
        for trace_id, trace in ((key, self._traces[key]) for key in list(self._traces)):
            try:
                found = find_runs(trace)
                self.add_spans((score for span in trace.values() for score in phoenix.scores_in(span)), trace_id)
            except MALFORMED as error:
                self.problems.append(f"trace {trace_id}: {_cause(error)}")
                continue
            if found and found[0].is_whole_trace:
                yield found[0], self._traces.pop(trace_id)
            else:
                resumable += found
        yield from ((run, self._traces[run.spans[0].trace_id]) for run in with_resumptions(resumable))


def _own_session(record: dict[str, Any]) -> Session:
    require_known_keys(record["turns"], Turn, "turns")
    record = record | {"signals": signals_of(record)}
    try:
        session = parse(Session, record, "")
    except InputError:
        # A log of format 1 may have its own uses for the keys that Burnish did not read then.
        session = parse(Session, _without_newer_keys(record), "")
    if session.complete and (leaving := last_words(session.turns)):
        return session.model_copy(update={"turns": session.turns[:-1], "last_words": leaving})
    return session


def _without_newer_keys(record: dict[str, Any]) -> dict[str, Any]:
    def less(value: Any, *keys: str) -> Any:
        if not isinstance(value, dict):
            return value
        inner = {
            name: [less(item, *newer) for item in value[name]]
            for name, newer in (("turns", ("author", "state")), ("tool_calls", ("author", "said", "is_write")))
            if isinstance(value.get(name), list)
        }
        return {key: item for key, item in value.items() if key not in keys} | inner

    return dict(less(record, "tools", "last_words"))


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, KeyError):
        return f"it lacks the field {error}"
    if isinstance(error, ValueError | InputError):
        return str(error)[:400]
    return f"a value is of the wrong kind ({describe(error)})"
