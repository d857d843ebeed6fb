"""What a command loads, in a fresh interpreter."""

import json
import subprocess
import sys

from typer.main import get_command

from burnish.cli.app import app

MODELS_AND_CLOUD = (
    *("google.adk", "google.genai", "google.cloud", "google.auth", "google.api_core", "vertexai", "grpc"),
    *("litellm", "openai", "anthropic", "pydantic_ai", "gepa", "mcp", "genai_prices"),
    *("xllamacpp", "onnxruntime", "tokenizers", "huggingface_hub", "sklearn", "scipy", "pandas", "pyarrow"),
)
PROBE = """
import contextlib, io, json, sys

# The interpreter's own start makes an empty google.cloud.
loaded, before = {}, set(sys.modules)
from burnish.cli.app import app

for command in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert not app(command, standalone_mode=False) and output.getvalue(), command
    loaded[" ".join(command)] = sorted(set(sys.modules) - before)
    before = set(sys.modules)
print(json.dumps(loaded))
"""


def loads(commands, libraries):
    """Each library that any command loads, with the first command to do so."""
    done = subprocess.run([sys.executable, "-c", PROBE, json.dumps(commands)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded = json.loads(done.stdout)
    return {
        name: command
        for command, modules in reversed(loaded.items())
        for name in libraries
        if any(f"{module}.".startswith(f"{name}.") for module in modules)
    }


def paths(command, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from paths(child, (*path, name))


def test_no_help_loads_a_slow_library():
    helps = [[*path, "--help"] for path in paths(get_command(app))]
    assert ["prompt", "show", "--help"] in helps
    slow = [*MODELS_AND_CLOUD, "numpy", "burnish.core.records", "asyncio", "regex"]
    assert loads(helps, [*slow, "typer"]) == {"typer": "--help"}
    # Typer itself loads pydantic to show some commands' defaults.
    assert loads([["--help"]], ["pydantic_core", "importlib.metadata"]) == {}


def test_nor_does_a_command_that_only_reads_records(desk):
    desk.use_cases([{"question": "Which printer?"}])
    desk.write("log.jsonl", {"session_id": "s", "turns": [{"user": "Hello", "answer": "Hi."}]})
    commands = ["status", "prompt show", "prompt versions", "golden list", "sessions log.jsonl --json"]
    # These draw the history page too.
    commands += ["history", "pause", "resume"]
    assert loads([command.split() for command in commands], MODELS_AND_CLOUD) == {}


def test_a_report_with_no_model_loads_no_model_library():
    assert loads([["report", "--sample", "--html", "page.html"]], MODELS_AND_CLOUD).keys() <= {"scipy"}
