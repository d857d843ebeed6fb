"""The `burnish` command. Commands import what they need when they run, so that `--help` stays quick."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Callable
from io import TextIOWrapper

import typer

from burnish.cli import (
    canary,
    check,
    cloud,
    demo,
    explain,
    golden,
    history,
    improve,
    init,
    judge,
    prompt,
    recover,
    report,
    review,
    run,
    schema,
    sessions,
    status,
)
from burnish.cli.common import ConfigOption, EnvOption, JsonOption, command

_SECONDS_FOR_THREADS = 10
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root(agent_config: ConfigOption = None, env: EnvOption = None, as_json: JsonOption = False) -> None:
    """Improves an agent's prompt from its sessions, and ships it only on held-out evidence."""


_COMMANDS: list[Callable[..., None]] = [
    *(demo.demo, init.init, explain.explain, improve.cycle, improve.gate),
    *(run.run, sessions.sessions, report.report, status.status, history.history, review.review),
    *(canary.canary, canary.pause, canary.resume, recover.recover),
    *(cloud.doctor, cloud.bundle, cloud.deploy, schema.schema),
]
for function in _COMMANDS:
    app.command()(command(function))
app.add_typer(prompt.app, name="prompt")
app.add_typer(golden.app, name="golden")
app.add_typer(judge.app, name="judge")
app.add_typer(check.app, name="check")


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        # Prompts and logs are in any script, whatever the locale says.
        sys.stdout.reconfigure(encoding="utf-8")
    # The model libraries hold a million objects. At Python's default, walking them takes a quarter of a command's CPU.
    gc.set_threshold(50_000)
    code = 1
    try:
        app(prog_name="burnish")
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else code
        raise
    finally:
        # Freezing skips the last collection at exit, which would walk all of those objects again.
        gc.freeze()
        _leave_despite_threads(code)


def _leave_despite_threads(code: int) -> None:
    """Forces an exit after a few seconds, because Python would wait for ever for a thread of the agent's."""

    def leave() -> None:
        atexit._run_exitfuncs()
        sys.stderr.flush()
        os._exit(code)

    timer = threading.Timer(_SECONDS_FOR_THREADS, leave)
    timer.daemon = True
    timer.start()
    # Exit functions run once the threads have ended, and may take their time.
    atexit.register(timer.cancel)
