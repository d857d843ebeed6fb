"""What every command shares: its options, its output and its way of failing."""

import contextlib
import inspect
import json
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer
from rich.console import Console
from rich.text import Text

from burnish.core.commands import DEFAULT_CONFIG as DEFAULT_CONFIG
from burnish.core.commands import Commands
from burnish.core.errors import BurnishError, InputError
from burnish.core.files import read_text
from burnish.core.progress import log, stderr
from burnish.telemetry.process import MAX_HOLD_SECONDS, MAX_PORT, for_command

if TYPE_CHECKING:
    from burnish.wiring.project import Project

_STYLES = {r"(?m)^\+.*": "green", r"(?m)^-.*": "red", r"(?m)^(?:Outcome|Gate|Quality|Next): .*": "bold"}

ConfigOption = Annotated[
    Path | None, typer.Option("--agent-config", metavar="FILE", help="The agent's config.", show_default="config.json")
]
EnvOption = Annotated[Path | None, typer.Option("--env", metavar="FILE", help="Environment variables to load.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
MetricsPort = Annotated[int | None, typer.Option(min=1, max=MAX_PORT, metavar="PORT", help="Serve /metrics here.")]
MetricsHold = Annotated[
    int | None, typer.Option(min=0, max=MAX_HOLD_SECONDS, metavar="SECONDS", help="Keep /metrics open afterwards.")
]


@dataclass
class Call:
    """One use of a command."""

    named_config: Path | None
    as_json: bool
    stdout: TextIO
    env_file: Path | None = None

    @property
    def has_config(self) -> bool:
        return self.named_config is not None or DEFAULT_CONFIG.exists()

    @cached_property
    def project(self) -> "Project":
        from burnish.api.calling import open_project

        project = open_project(self.named_config or DEFAULT_CONFIG)
        project.commands = self.commands
        return project

    @property
    def optional_project(self) -> "Project | None":
        return self.project if self.has_config else None

    @property
    def commands(self) -> Commands:
        return Commands(self.named_config, self.env_file)

    def summarize(self, data: Any, text: str) -> None:
        """Like `show`, but on a terminal it colours a diff and makes the closing lines bold."""
        from burnish.core.text import printable

        if self.as_json or not self.stdout.isatty():
            self.show(data, text)
            return
        styled = Text(printable(text))
        for pattern, style in _STYLES.items():
            styled.highlight_regex(pattern, style)
        Console(file=self.stdout, soft_wrap=True).print(styled)

    def show(self, data: Any, text: str) -> None:
        from pydantic_core import to_jsonable_python

        from burnish.core.text import printable

        if self.as_json:
            self.write(json.dumps(to_jsonable_python(data)) + "\n")
        else:
            self.write(printable(text).removesuffix("\n") + "\n")

    def write(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the shared options in place of its first parameter, a Call."""

    @wraps(function)
    def run(context: typer.Context, agent_config: Path | None, env: Path | None, as_json: bool, **options: Any) -> None:
        # The shared options may also come before the command's name.
        outer = context.find_root().params
        config, env = agent_config or outer.get("agent_config"), env or outer.get("env")
        as_json = as_json or bool(outer.get("as_json"))
        call = Call(Path(config) if config else None, as_json, sys.stdout, Path(env) if env else None)
        try:
            # Whatever the user's agent prints must stay out of our output.
            with _progress_on_stderr(), contextlib.redirect_stdout(sys.stderr):
                if env:
                    from dotenv import load_dotenv

                    load_dotenv(stream=StringIO(read_text(Path(env))), override=True)
                with for_command(options.pop("metrics_port"), options.pop("metrics_hold")):
                    function(call, **options)
        except BrokenPipeError:
            raise
        except SystemExit as error:
            from burnish.core.importing import place_of

            # Burnish never raises this here. It may come from a callback that the agent's code left on the event loop.
            _tell(f"Error: The agent's code called sys.exit({error.code!r}){place_of(error)}.")
            raise typer.Exit(InputError.exit_code) from None
        except (BurnishError, OSError) as error:
            failure = error if isinstance(error, BurnishError) else InputError(_os_message(error))
            _tell(f"Error: {failure}")
            raise typer.Exit(failure.exit_code) from None

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("context", keyword, annotation=typer.Context),
        *(each.replace(kind=keyword) for each in list(inspect.signature(function).parameters.values())[1:]),
        inspect.Parameter("agent_config", keyword, default=None, annotation=ConfigOption),
        inspect.Parameter("env", keyword, default=None, annotation=EnvOption),
        inspect.Parameter("as_json", keyword, default=False, annotation=JsonOption),
        inspect.Parameter("metrics_port", keyword, default=None, annotation=MetricsPort),
        inspect.Parameter("metrics_hold", keyword, default=None, annotation=MetricsHold),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _tell(text: str) -> None:
    from burnish.core.text import printable

    stderr.print(printable(text))


def _os_message(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.getMessage())


@contextlib.contextmanager
def _progress_on_stderr() -> Iterator[None]:
    """Shows our own log and no library's. ADK logs a traceback for each error that we report in a line."""
    handler, silence = _StderrHandler(logging.INFO), logging.NullHandler()
    log.setLevel(logging.DEBUG)
    log.propagate = False
    log.addHandler(handler)
    logging.getLogger().addHandler(silence)
    logging.getLogger("LiteLLM").disabled = True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.removeHandler(handler)
        logging.getLogger().removeHandler(silence)
