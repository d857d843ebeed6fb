"""The logs or the questions that a cycle on one machine is given."""

from dataclasses import dataclass, field
from pathlib import Path

from burnish.agents.traffic import shuffled
from burnish.cases.case import Case, read_questions, redacted
from burnish.core.config import MAX_TRAFFIC
from burnish.core.errors import InputError
from burnish.core.progress import track
from burnish.cycle.records import CycleOptions, Sessions
from burnish.logs.sources import read_sessions, select
from burnish.wiring.project import Project


@dataclass(frozen=True)
class CycleInput:
    size: int
    """How many sessions the cycle judges."""
    logged: Sessions | None = None
    questions: list[Case] = field(default_factory=list)
    """From a file, redacted. Those beyond `size` serve as fresh questions."""
    as_written: dict[str, Case] = field(default_factory=dict)
    """By id. The agent's first run gets these, so that its tools work and their results are recorded."""


def read_input(project: Project, options: CycleOptions, already_read: Sessions | None = None) -> CycleInput:
    if options.sources:
        logged = already_read or _read_logs(project, options)
        return CycleInput(len(logged.sessions), logged)
    if not options.traffic_file:
        return CycleInput(options.traffic_count or project.config.traffic_count)
    cases, as_written = {}, {}
    for written in read_questions(Path(options.traffic_file)):
        case = redacted(written, project.redactor)
        cases[case.content_hash] = case.model_copy(update={"id": case.content_hash})
        as_written[case.content_hash] = written
    questions = shuffled(list(cases.values()))
    if not questions:
        raise InputError(f"{options.traffic_file}: there are no questions in it.")
    if len(questions) > MAX_TRAFFIC and not options.traffic_count:
        raise InputError(f"{options.traffic_file}: over {MAX_TRAFFIC} questions. Pass --traffic-count N.")
    return CycleInput(len(questions[: options.traffic_count]), questions=questions, as_written=as_written)


def _read_logs(project: Project, options: CycleOptions) -> Sessions:
    limit = options.traffic_count or MAX_TRAFFIC
    sessions = read_sessions(options.sources, app_name=project.config.app_name, limit=limit).sessions
    # Several agents can share one table.
    shared = len({session.app_name or session.agent for session in sessions}) > 1
    chosen = select(sessions, project.config.app_name if shared else None, limit=limit)
    return Sessions(sessions=[project.redactor.session(session) for session in track(chosen, "Redacting")])
