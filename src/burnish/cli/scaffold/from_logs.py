"""A config for an agent of which there are only logs. It calls no model."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnish.agents.tool_schemas import LoggedTools, logged_tools
from burnish.cli.scaffold.adoption import relative, write_config
from burnish.cli.scaffold.logged_model import model_id_of, needs_of
from burnish.core.candidate import without_descriptions
from burnish.core.config import Config
from burnish.core.defaults import MAX_TRAFFIC
from burnish.core.errors import InputError
from burnish.core.records import now
from burnish.core.session import CONTROL_TOOLS, Session
from burnish.core.tools import ToolSignature
from burnish.cycle.logged_prompt import first_prompt_of, in_use, logged_prompt
from burnish.cycle.prompt_slots import MOMENT, TIME, has_enough_users
from burnish.logs.conversations import started
from burnish.logs.sources import of_project, read_sessions
from burnish.logs.values import column_name
from burnish.models.resolve import resolve_model
from burnish.privacy.people import role_of
from burnish.privacy.redactor import private_values
from burnish.release.mirror import Mirror
from burnish.reports.layout import excerpt
from burnish.template import is_filled_from, values_in, variables

_PROMPT_FILE = "prompt.txt"
_FIRST_LOOK = 200
_SHOWN = 5
_NAME_THE_FILE = "Name your prompt's file with --prompt FILE."
_OUTCOME = re.compile(r"(?:user_|task_|is_)?(?:reward|outcome|success|resolved|passed|feedback|thumbs(?:_up)?)")
_DEFAULTS = Config(app_name="agent")


@dataclass
class Draft:
    path: Path
    sources: Sequence[str]
    signals: Path | None
    settings: dict[str, Any] = field(default_factory=dict)
    new_prompt: str | None = None
    """The prompt to write to a new file. None if the owner already has a file."""
    tools: list[ToolSignature] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was chosen, and what the logs lack."""
    limit: int | None = None
    """How many sessions are enough for a first look, if there are more."""

    def write(self, read_only: list[str]) -> None:
        with ExitStack() as undo:
            for folder in reversed([each for each in self.path.absolute().parents if not each.exists()]):
                folder.mkdir()
                undo.callback(folder.rmdir)
            if self.new_prompt:
                with (path := self.path.with_name(_PROMPT_FILE)).open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(self.new_prompt.encode(errors="replace"))
            write_config(self.path, self.settings | {"read_only_tools": read_only})
            undo.pop_all()


def draft_from_logs(
    sources: Sequence[str], signals: Path | None, path: Path, prompt: Path | None, model: str | None, name: str | None
) -> Draft:
    if (store := path.with_name(_DEFAULTS.store)).exists():
        raise InputError(f"{store} holds another project's records. Name a new folder: burnish init DIR --from LOGS")
    if not prompt and ((taken := path.with_name(_PROMPT_FILE)).exists() or taken.is_symlink()):
        raise InputError(f"{taken} already exists. If it is this agent's prompt, pass --prompt {taken}")
    draft = Draft(path, sources, signals)
    sessions = _choose_agent(draft, read_sessions(sources, name, limit=MAX_TRAFFIC, signals=signals).sessions, name)
    lacking = []
    if not (prompt or any(session.instruction for session in sessions)):
        lacking.append(f"None of the {len(sessions)} logged sessions has a system prompt. {_NAME_THE_FILE}")
    if not (model or any(session.model for session in sessions)):
        lacking.append("The logs do not name the model. Pass it with --model, such as --model openai/gpt-4o.")
    if lacking:
        raise InputError(" ".join(lacking))
    served = _use_prompt_file(draft, prompt, sessions) if prompt else _recover_prompt(draft, sessions)
    _choose_model(draft, model, served if any(session.model for session in served) else sessions)
    _find_tools(draft, sessions)
    _find_outcome(draft, sessions[-_FIRST_LOOK:])
    draft.limit = _FIRST_LOOK if len(sessions) > _FIRST_LOOK else None
    return draft


def _choose_agent(draft: Draft, sessions: list[Session], name: str | None) -> list[Session]:
    """Picks the named or the busiest agent, and returns its sessions, oldest first."""
    agents = Counter(session.agent for session in sessions if session.agent)
    apps = Counter(each for session in sessions if (each := session.app_name or session.agent or session.agent_id))
    names = [each for each, _ in (agents if len(agents) > 1 else apps).most_common()]
    if not name and len(names) > 1:
        others = ", ".join(repr(excerpt(each)) for each in names[1 : _SHOWN + 1])
        draft.notes.append(f"The logs hold {len(names)} agents. This is the busiest, and --app-name takes {others}.")
    draft.settings["app_name"] = name = (name or next(iter(names), "")).strip() or _DEFAULTS.app_name
    return sorted(of_project(sessions, name), key=started)


def _recover_prompt(draft: Draft, sessions: list[Session]) -> list[Session]:
    found = logged_prompt(sessions, _NAME_THE_FILE)
    count, others = len(found.sessions), sum(bool(each.instruction) for each in sessions) - len(found.sessions)
    draft.new_prompt = found.text
    draft.notes.append(f"{_PROMPT_FILE} is the prompt of {count} of {len(sessions)} sessions. A release rewrites it.")
    if others:
        which = "the newest in real use" if sessions[-1].started_at else "the commonest, since the logs have no times"
        draft.notes.append(f"{others} have another prompt or version. This one is {which}. --prompt FILE overrides it.")
    if kinds := ", ".join(sorted({detail.kind.lower() for detail in private_values(found.text).values()})):
        if not has_enough_users(found.sessions):
            raise InputError(
                f"The logged prompt has a personal detail ({kinds}), and served too few users to show that it is not "
                f"a user's. Give more logs. Or: {_NAME_THE_FILE}"
            )
        draft.notes.append(f"All its sessions share a personal detail in it ({kinds}). Check that it is no user's.")
    _set_prompt(draft, _PROMPT_FILE, found.text, found.sessions)
    return found.sessions


def _use_prompt_file(draft: Draft, path: Path, sessions: list[Session]) -> list[Session]:
    text = without_descriptions(Mirror(path, _DEFAULTS.prompt_variable, _DEFAULTS.version_variable).read()[0])
    logged = [session for session in sessions if session.instruction]
    served = [session for session in logged if is_filled_from(text, first_prompt_of(session))]
    seen = f"{len(served)} of {len(sessions)} sessions have it" if logged else "The logs hold no prompt"
    draft.notes.append(f"The prompt is {path}, and a release rewrites it. {seen}.")
    _set_prompt(draft, relative(path, draft.path.parent), text, served or logged)
    return served


def _set_prompt(draft: Draft, path: str, text: str, sessions: list[Session]) -> None:
    draft.settings["prompts_path"] = path
    if 2 * len(text) > _DEFAULTS.max_prompt_characters:
        draft.settings["max_prompt_characters"] = 2 * len(text)
    values = values_in(first_prompt_of(sessions[-1]), [text]) if sessions else {}
    if values:
        draft.settings["session_state"] = {name: _neutral(name, value) for name, value in values.items()}
    if filled := [f"{{{name}}}" for name, value in values.items() if value != f"{{{name}?}}"]:
        draft.notes += [
            f"It has variables, which your agent must fill in: {', '.join(filled)}.",
            "A rerun of a logged step gets that session's values. Other runs get those in session_state.",
        ]
    if bulk := [name for name, value in values.items() if len(value) > len(text)]:
        draft.notes.append(f"{{{bulk[0]}}} holds most of a logged prompt. Burnish cannot repair a rule inside it.")
    if unknown := [f"{{{name}}}" for name in sorted(variables(text)) if name.rstrip("?") not in values]:
        draft.notes.append(f"The logs show no value for {', '.join(unknown)}. Set any variable in session_state.")


def _neutral(name: str, logged: str) -> str:
    """A harmless default for a variable. The logged value may be personal, so it is kept only if it was unfilled."""
    if logged == f"{{{name}?}}":
        return logged
    if MOMENT.fullmatch(logged) and role_of(name) != "birth":
        return "12:00" if TIME.fullmatch(logged) else now().date().isoformat()
    return "the user" if role_of(name) in ("name", "person", "party") else "unknown"


def _choose_model(draft: Draft, given: str | None, sessions: list[Session]) -> None:
    logged = [session.model for session in sessions if session.model]
    name = given or in_use(logged, any(session.started_at for session in sessions))
    if not (model_id := given if given and "/" in given and not given.startswith("models/") else model_id_of(name)):
        if not given:
            raise InputError(
                f"The logs name the model {excerpt(name)!r}, but not who serves it. Pass --model PROVIDER/MODEL."
            )
        model_id = given
    if not (needs := needs_of(model_id)):
        resolve_model(model_id)
    draft.settings["model_id"] = model_id
    draft.notes.append(f"The model is {model_id}. {needs}".strip())
    if not given and (others := sorted(set(logged) - {name})):
        shown = ", ".join(repr(excerpt(each)) for each in others[:_SHOWN])
        draft.notes.append(f"That is the one in use. The logs also name {shown}, and --model overrides it.")


def _find_tools(draft: Draft, sessions: list[Session]) -> None:
    found = logged_tools(sessions, LoggedTools())
    draft.tools = [tool for tool in found.tools if tool.name not in CONTROL_TOOLS]
    if not found.tools:
        draft.notes.append("The logs show no tool. If the agent has some, name a file of their schemas in tools_path.")
    elif found.inferred:
        draft.notes.append(
            f"The logs lack the schemas of {len(found.inferred)} of {len(found.tools)} tools, so the model will see "
            "only their names and arguments. For truer reruns, name a file of the schemas in tools_path."
        )


def _find_outcome(draft: Draft, sessions: list[Session]) -> None:
    """Sets outcome_signal only for a clear yes-or-no signal.

    A score may measure harm, and a rating has no pass mark.
    """
    names = list(dict.fromkeys(name for session in sessions for name in session.signals))
    outcomes = [name for name in names if _OUTCOME.fullmatch(column_name(name))]
    if len(outcomes) == 1 and all(session.signals.get(outcomes[0], 0) in (0, 1) for session in sessions):
        draft.settings["outcome_signal"] = outcomes[0]
        draft.notes.append(f"The signal {outcomes[0]!r} says whether a session went well, so it is the outcome_signal.")
    elif names:
        draft.notes.append(
            f"The logs have signals: {', '.join(repr(excerpt(name)) for name in names[:_SHOWN])}. If one says whether "
            "a session went well, set outcome_signal to it, and outcome_threshold to the least value that passes."
        )
