"""The logs or the questions that a cycle on one machine is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from burnish.agents.tool_schemas import LoggedTools, logged_tools
from burnish.agents.traffic import shuffled
from burnish.cases.case import Case, redacted
from burnish.cases.files import read_questions
from burnish.core.candidate import without_descriptions
from burnish.core.defaults import MAX_TRAFFIC
from burnish.core.errors import InputError
from burnish.core.progress import log, track
from burnish.core.session import Session
from burnish.cycle.logged_prompt import first_prompt_of, logged_prompt
from burnish.cycle.records import CycleOptions, Sessions
from burnish.logs.sources import of_project, read_sessions, select
from burnish.release.history import stored_history
from burnish.template import is_filled_from, values_in, variables
from burnish.wiring.project import Project


@dataclass(frozen=True)
class CycleInput:
    size: int
    """How many sessions the cycle judges."""
    logged: Sessions | None = None
    questions: list[Case] = field(default_factory=list)
    """The questions from a file, redacted. Those beyond `size` serve as fresh questions."""
    as_written: dict[str, Case] = field(default_factory=dict)
    """The unredacted questions by id. The first run uses them, so that tools work and results are recorded."""
    tools: LoggedTools | None = None


def read_input(project: Project, options: CycleOptions, already_read: Sessions | None = None) -> CycleInput:
    if options.sources:
        if already_read:
            return CycleInput(len(already_read.sessions), already_read)
        raw = _read_logs(project, options)
        _note_an_unknown_prompt(project, raw)
        return CycleInput(len(raw), redacted_sessions(project, raw), tools=tools_in(project, raw))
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


def _read_logs(project: Project, options: CycleOptions) -> list[Session]:
    limit = options.traffic_count or MAX_TRAFFIC
    sessions = read_sessions(
        options.sources, app_name=project.config.app_name, limit=limit, signals=options.signals_file
    ).sessions
    return select(of_project(sessions, project.config.app_name), limit=limit)


def redacted_sessions(project: Project, raw: Sequence[Session]) -> Sessions:
    """Redacts the sessions and drops their tool schemas, which are the same in each and are stored once."""
    bare = [session.model_copy(update={"tools": []}) for session in _with_variables(project, raw)]
    return Sessions(sessions=[project.redactor.session(session) for session in track(bare, "Redacting")])


def _with_variables(project: Project, raw: Sequence[Session]) -> Sequence[Session]:
    """Copies the variables' values from each logged prompt to the session's state, where a rerun reads them."""
    prompts = list(filter(variables, _known_prompts(project))) if stored_history(project.store) else []
    if not prompts:
        return raw
    config = project.config
    found = [values_in(first_prompt_of(session), prompts) if session.instruction else {} for session in raw]
    if config.agent_module:
        # Code may read the state too, and expect another type than text.
        texts = {name for name, default in config.session_state.items() if isinstance(default, str)}
        found = [
            {name: values[name] for name in sorted(texts) if name in values and name not in session.state}
            for session, values in zip(raw, found, strict=True)
        ]
    elif config.session_state and (count := found.count({})):
        log.warning("%d of %d logged prompts show no variable's value. Their reruns get the state's.", count, len(raw))
    return [each.model_copy(update={"state": each.state | values}) for each, values in zip(raw, found, strict=True)]


def _known_prompts(project: Project) -> list[str]:
    """Every version's text as the model sees it, newest first."""
    return list(dict.fromkeys(without_descriptions(each.text) for each in reversed(project.registry.versions())))


def tools_in(project: Project, raw: Sequence[Session]) -> LoggedTools | None:
    """The tools that the logs show, or None if the config names the agent's code or its schemas."""
    config = project.config
    return None if config.agent_module or config.tools_path else logged_tools(raw, project.logged_tools())


def first_prompt_in_logs(project: Project, options: CycleOptions) -> str | None:
    """The prompt in the logs, if the project has no code, no prompt file and no version yet."""
    config = project.config
    if config.agent_module or config.prompts_path or not options.sources or stored_history(project.store):
        return None
    sessions = _read_logs(project, options)
    remedy = "Put the prompt in a file, and name that in prompts_path."
    if not any(session.instruction for session in sessions):
        raise InputError(f"None of the {len(sessions)} logged sessions has a system prompt. {remedy}")
    found = logged_prompt(sessions, remedy)
    log.info("Version 1 is the system prompt that %d of %d logged sessions have.", len(found.sessions), len(sessions))
    return found.text


def _note_an_unknown_prompt(project: Project, raw: Sequence[Session]) -> None:
    """Warns if most logged prompts are no known version. With no code or prompt file, only logs show an edit."""
    if project.config.agent_module or project.config.prompts_path or not stored_history(project.store):
        return
    known, logged = _known_prompts(project), [first_prompt_of(session) for session in raw if session.instruction]
    if 2 * sum(not any(is_filled_from(prompt, text) for prompt in known) for text in logged) > len(logged):
        log.warning(
            "Most logged prompts are no version that Burnish knows. If yours has changed: burnish prompt set FILE"
        )
