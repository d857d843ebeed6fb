"""`burnish init`."""

import sys
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.scaffold.discovery import Found, Module, modules_in, read_module, top_agents
from burnish.cli.scaffold.examples import CONFIG, copy_example
from burnish.cli.sessions import Signals
from burnish.core.errors import InputError
from burnish.core.files import read_text
from burnish.core.progress import log
from burnish.reports.next_steps import after_init

if TYPE_CHECKING:
    from burnish.agents.callbacks import Consent
    from burnish.cli.scaffold.adoption import Adoption, Callbacks
    from burnish.cli.scaffold.from_logs import Draft
    from burnish.core.tools import ToolSignature

_CHOICES_SHOWN = 20


def init(
    call: Call,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Copy an example: policy, market or desk.")
    ] = None,
    source: Annotated[
        list[str] | None, typer.Option("--from", metavar="SOURCE", help="Start from logs alone, with no code.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="With --from, the agent's model.")] = None,
    signals: Signals = None,
    agent: Annotated[str | None, typer.Option(metavar="FILE[:NAME]", help="Which agent, of several.")] = None,
    read_only: Annotated[
        list[str] | None, typer.Option(metavar="TOOL,...", help="Tools that change nothing, and so may really run.")
    ] = None,
    safe_callbacks: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Callbacks and plugins that may run in evaluation.")
    ] = None,
    skip_callbacks: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Callbacks and plugins to leave out of evaluation.")
    ] = None,
    prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The prompt's file, if code builds it or the logs lack it.")
    ] = None,
    app_name: Annotated[str | None, typer.Option(metavar="NAME", help="Its name in the logs.")] = None,
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing, even on a terminal.")] = False,
) -> None:
    """Write a config for the ADK or Pydantic AI agent in a folder, or from logs. Otherwise, copy an example."""
    from dotenv import load_dotenv

    folder = folder or (call.named_config.parent if call.named_config else Path())
    about_an_agent = any([source, agent, read_only, safe_callbacks, skip_callbacks, prompt, app_name])
    if example and about_an_agent:
        raise InputError("--example takes none of the options that describe your agent, such as --agent.")
    if source and (agent or safe_callbacks or skip_callbacks):
        raise InputError("--from reads no code, so it takes neither --agent nor the options for callbacks.")
    if not source and (model or signals):
        raise InputError("--model and --signals go with --from LOGS.")
    if folder.is_file():
        advice = "For more logs, pass --from" if source else "To name the agent's file, pass --agent"
        raise InputError(f"{folder} is a file. {advice} {folder}")
    modules, problems = ([], []) if example or source else modules_in(folder)
    if not (modules or problems or about_an_agent):
        _start_from_example(call, example or "policy", folder)
        return

    from burnish.cli.scaffold.adoption import adopt, env_file

    path = call.named_config or folder / CONFIG
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} already exists. Edit it, or name another file with --agent-config FILE.")
    asks = sys.stdin.isatty() and not no_input
    if source:
        from burnish.cli.scaffold.from_logs import draft_from_logs

        draft = draft_from_logs(source, signals, path, prompt, model, app_name)
        _start_from_logs(replace(call, named_config=path), draft, read_only, asks)
        return
    found = _choose(_named(agent, folder) if agent else _all_agents(modules, problems, folder), asks)
    log.info("Loading %s from %s.", found.variable, found.file)
    call = replace(call, named_config=path)
    if not call.env_file and (env := env_file(found, path.parent)):
        log.info("Reading %s.", env)
        load_dotenv(stream=StringIO(read_text(env)))
        call.env_file = env
    declare = partial(_declared, _names(safe_callbacks), _names(skip_callbacks), asks)
    adoption = adopt(found, path, modules, prompt, app_name, declare)
    if asks and adoption.tools and not read_only:
        log.info("Burnish runs the agent hundreds of times, and lets a tool really run only if it changes nothing.")
    allowed = _checked(read_only, adoption) if read_only else _ask_about_tools(adoption.tools) if asks else []
    adoption.write(allowed)
    _show(call, adoption, allowed)


def _start_from_example(call: Call, name: str, folder: Path) -> None:
    config = copy_example(name, folder)
    following = replace(call, named_config=config).commands.line("cycle")
    text = f"Created {config}, with the {name} example.\nNext: {following}"
    call.summarize({"config": str(config), "next": following}, text)


def _start_from_logs(call: Call, draft: "Draft", read_only: list[str] | None, asks: bool) -> None:
    from burnish.reports.layout import excerpt, table

    _require_tools(allowed := _names(read_only), draft.tools)
    if asks and draft.tools and not read_only:
        log.info("No tool ever runs. A read gets its result from the logs, and a write is scored as proposed.")
        allowed = _ask_about_tools(draft.tools)
    draft.write(allowed)
    if not call.env_file and (env := draft.path.with_name(".env")).is_file() and env.read_bytes().strip():
        call.env_file = env
    rows = [[t.name, "reads" if t.name in allowed else "writes", excerpt(t.description)] for t in draft.tools]
    lines = [f"Created {draft.path}, for {draft.settings['app_name']}.", *(f"  {note}" for note in draft.notes)]
    lines += ["", "Its tools, none of which ever runs:", *(f"  {line}" for line in table(rows))] if rows else []
    if rows and not (read_only or asks):
        lines.append(f"Each is taken for a write. List those that change nothing in read_only_tools, in {draft.path}.")
    following = after_init(call.commands, draft.sources, draft.signals, draft.limit)
    lines += ["", f"Next: {following}", "  It finds the problems in these logs, and their causes. It changes nothing."]
    data = {"config": str(draft.path), **draft.settings, "tools": _listed(draft.tools, allowed), "notes": draft.notes}
    call.summarize(data | {"next": following}, "\n".join(lines))


def _all_agents(modules: list[Module], problems: list[str], folder: Path) -> list[Found]:
    if found := top_agents(modules):
        return found
    raise InputError(
        f"Found no ADK or Pydantic AI agent in {folder.absolute()}. {''.join(f'{each} ' for each in problems[:1])}"
        "Name one with --agent FILE:NAME. For another framework, start with `burnish init --from LOGS`, and see "
        "docs/agents.md. Or start from an example with: burnish init NEW_DIR --example policy"
    )


def _named(choice: str, folder: Path) -> list[Found]:
    name, colon, variable = choice.rpartition(":")
    if not (colon and variable.isidentifier()):
        name, variable = choice, ""
    spellings = [name, f"{name}/agent.py", f"{name.replace('.', '/')}.py"]
    files = (place / spelling for place in (folder, Path()) for spelling in spellings)
    if not (file := next((file for file in files if file.is_file()), None)):
        raise InputError(f"--agent: there is no file {name} in {folder.absolute()}.")
    if found := [Found(file, variable)] if variable else top_agents([read_module(file)]):
        return found
    raise InputError(f"Found no agent at the top level of {file}. Name its variable: --agent {file}:NAME")


def _choose(found: list[Found], asks: bool) -> Found:
    if len(found) == 1:
        return found[0]
    names = [f"{each.file}:{each.variable}" for each in found]
    if not asks:
        shown = ", ".join(names[:_CHOICES_SHOWN]) + (", …" if len(names) > _CHOICES_SHOWN else "")
        raise InputError(f"There are {len(found)} agents. Choose one with --agent: {shown}")
    for number, name in enumerate(names, 1):
        log.info("  %d. %s", number, name)
    while not 1 <= (number := int(typer.prompt("Which agent", type=int, err=True))) <= len(found):
        log.info("Give a number from 1 to %d.", len(found))
    return found[number - 1]


def _ask_about_tools(tools: list["ToolSignature"]) -> list[str]:
    """Asks which tools are read-only. The default is no, because a name does not show what a tool does."""
    from burnish.core.text import printable
    from burnish.reports.layout import excerpt

    return [
        tool.name
        for tool in tools
        if typer.confirm(printable(f"\n{tool.name}: {excerpt(tool.description)}\n  Is it read-only?"), err=True)
    ]


def _declared(safe: list[str], skipped: list[str], asks: bool, callbacks: "Callbacks") -> "Consent":
    """Collects the choices for callbacks. With nobody to ask, the rest stay undeclared: a guess could mislead."""
    from burnish.agents.callbacks import Consent
    from burnish.core.text import printable

    everything = [callback for each in callbacks.values() for callback in each]
    if unknown := [name for name in (*safe, *skipped) if not any(name in each.names for each in everything)]:
        known = ", ".join(callbacks) or "none"
        raise InputError(f"The agent has no callback or plugin {unknown[0]!r}. It has: {known}")
    consent = Consent(safe, skipped)
    for name, (first, *_) in callbacks.items():
        if asks and consent.allows(first, everything) is None:
            question = f"\n{name}: {first.place}\n  Is it safe to run, changing nothing outside the run?"
            (safe if typer.confirm(printable(question), err=True) else skipped).append(name)
    return consent


def _names(options: list[str] | None) -> list[str]:
    return list(dict.fromkeys(name for option in options or () for name in option.replace(",", " ").split()))


def _checked(options: list[str], adoption: "Adoption") -> list[str]:
    names = _names(options)
    # A custom agent or a workflow's function is no tool, but must be vouched for in the same list.
    vouched = {name for name in names if adoption.obstacle([n for n in names if n != name]) != adoption.obstacle(names)}
    _require_tools([name for name in names if name not in vouched], adoption.tools)
    return names


def _require_tools(names: list[str], tools: list["ToolSignature"]) -> None:
    known = [tool.name for tool in tools]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"--read-only: the agent has no tool {unknown[0]!r}. Its tools: {', '.join(known) or 'none'}")


def _show(call: Call, adoption: "Adoption", allowed: list[str]) -> None:
    from burnish.reports.layout import excerpt, table

    settings, following = adoption.settings, call.commands.line("cycle", "--eval-only")
    rows = [[t.name, "runs" if t.name in allowed else "never runs", excerpt(t.description)] for t in adoption.tools]
    lines = [
        f"Created {adoption.path}, for {settings['app_name']} in {settings['agent_module']}.",
        f"  A release rewrites {settings['prompts_path']}."
        if "prompts_path" in settings
        else "  The first prompt is the instruction in its code, which Burnish never edits.",
        *(["", "Its tools, while Burnish tests it:", *(f"  {line}" for line in table(rows))] if rows else []),
    ]
    if len(allowed) < len(rows):
        lines.append("A call to one that never runs gets its result from your logs, or leaves that session unscored.")
    if rows and not allowed:
        lines.append(f"Before you go on, list the tools that change nothing in read_only_tools, in {adoption.path}.")
    if adoption.callbacks:
        states = {True: "runs", False: "left out", None: "not declared"}
        listing = table([[name, states[is_safe]] for name, is_safe in adoption.callbacks.items()])
        lines += ["", "Its callbacks and plugins:", *(f"  {line}" for line in listing)]
    if obstacle := adoption.obstacle(allowed):
        lines += ["", f"A cycle will refuse this agent. {obstacle}"]
    lines += [
        "",
        f"Next: {following}",
        "  It writes questions, runs the agent on them and reports. It changes nothing.",
    ]
    callbacks = [{"name": name, "safe": is_safe} for name, is_safe in adoption.callbacks.items()]
    data = {"config": str(adoption.path), **settings, "tools": _listed(adoption.tools, allowed), "callbacks": callbacks}
    call.summarize(data | {"obstacle": obstacle, "next": following}, "\n".join(lines))


def _listed(tools: list["ToolSignature"], allowed: list[str]) -> list[dict[str, object]]:
    return [{"name": tool.name, "description": tool.description, "read_only": tool.name in allowed} for tool in tools]
