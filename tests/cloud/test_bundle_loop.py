"""Each kind of project loads from its bundle alone, as a function loads it."""

# ruff: noqa: F811

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from burnish.cloud.bundle_models import require_hosted_models
from burnish.core.config import load_config
from burnish.core.errors import InputError
from burnish.core.files import shipped
from burnish.wiring.project import Project
from cloud.fake_google import fake_google
from cloud.test_bundle import BUNDLE, CONFIG, configure, index, pins, write  # noqa: F401
from conftest import as_json, error_of

LOG = shipped("agent/desk/made_up_logs.jsonl").read_text()
MODEL = "gemini-3.5-flash"
NO_CODE = {"app_name": "desk", "agent_module": None, "model_id": MODEL, "prompts_path": "prompt.txt"}
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object", "properties": {}}}}]
SCORER = "def polite(session):\n    return True\n"
ADK = "from google.adk.agents import LlmAgent\nroot_agent = LlmAgent(name='a', model={!r}, instruction='Hi')\n"
LABELLED = json.dumps(json.loads(LOG.splitlines()[0]) | {"label": {"usefulness": "unhelpful"}})
# One process serves them all, because importing ADK takes most of the time.
LOAD = """
import asyncio, json, os, sys
from pathlib import Path
import burnish, main, burnish.agents.source, burnish.wiring.scorers, burnish.agents.runner
from burnish.core.config import load_config
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import prepare_helpers
from burnish.wiring.stores import open_store

assert Path(burnish.__file__).resolve().is_relative_to(Path.cwd())
for name in sys.argv[1:]:
    if os.fork():
        assert not os.wait()[1], name
        continue
    folder = Path("..", name, "project").resolve()
    store = open_store(f"../../../stores/{name}", folder)
    project = Project(load_config(folder / "config.json"), folder, store=store, deployed=True)
    tools = asyncio.run(project.ready(project.registry.live().text))
    prepare_helpers(project, eval_only=False)
    found = {
        "tools": len(tools), "scorers": len(project.scorers), "policy": bool(project.policy),
        "sandbox": bool(project.sandbox), "labels": len(project.panel.labelled),
    }
    print(json.dumps([name, {key: value for key, value in found.items() if value}]), flush=True)
    os._exit(0)
"""


def test_each_kind_of_project_loads_from_its_bundle_alone(index):
    shutil.copytree(shipped("agent/desk"), "source/desk")
    write({"policy.txt": "Be kind.", "tools.json": TOOLS}, "source/common")
    outside = {"policy_path": "../common/policy.txt", "tools_path": "../common/tools.json"}
    projects = {
        "scored": (
            {**outside, "scorers": ["checks/tone.py:polite"], "judge_model_id": "none", "labels_path": "labels.csv"},
            {
                "checks/tone.py": f"import numpy\nopen(__file__.replace('tone.py', 'rude.txt')).read()\n{SCORER}",
                "checks/rude.txt": "idiot",
                "labels.csv": LABELLED,
            },
        ),
        "function": (
            {"agent_module": "bot", "tools_path": outside["tools_path"], "user_model_id": MODEL},
            {"bot.py": "def run_agent(run):\n    return 'Hello.'\n"},
        ),
        "own_name": (
            {"agent_module": "agent", "scorers": ["checks:polite"]},
            {"__init__.py": "", "agent.py": f"from own_name import checks\n{ADK.format(MODEL)}", "checks.py": SCORER},
        ),
    }
    for name, (settings, files) in projects.items():
        write({"config.json": NO_CODE | settings, "prompt.txt": "Help.", **files}, f"source/{name}")
    write({"log.jsonl": LOG, "prompt.txt": "Help."}, "source/logs")
    as_json("init", "source/logs", "--from", "source/logs/log.jsonl", "--prompt", "source/logs/prompt.txt",
            "--model", MODEL, "--no-input")  # fmt: skip
    names = ["desk", "logs", *projects]
    for name in names:
        os.environ["BURNISH_STORE"] = str(Path("stores", name).resolve())
        as_json("prompt", "sync", "--agent-config", f"source/{name}/config.json")
        as_json("bundle", f"built/{name}", "--agent-config", f"source/{name}/config.json")
    shutil.rmtree("source")

    environment = os.environ | {"PYTHONPATH": "", "GOOGLE_API_KEY": "unused"}
    command = [sys.executable, "-c", LOAD, *names]
    run = subprocess.run(command, cwd="built/desk", env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert dict(map(json.loads, run.stdout.splitlines())) == {
        "desk": {"tools": 5, "scorers": 1, "policy": True, "sandbox": True},
        "logs": {},
        "scored": {"tools": 1, "scorers": 1, "policy": True, "labels": 1},
        "function": {"tools": 1},
        "own_name": {"scorers": 1},
    }


@pytest.mark.parametrize(
    ("settings", "code"),
    [({}, []), ({"scorers": ["checks:polite"]}, ["checks.py"]), ({"agent_module": "checks"}, ["checks.py"])],
)
def test_logs_beside_the_config_stay_behind(index, settings, code):
    Path("shop/agent.py").unlink()
    configure(**NO_CODE | settings, outcome_signal="feedback")
    write({"prompt.txt": "Help.", "checks.py": SCORER, "monday.jsonl": LOG})
    # Only their names, which the config has too, and their form could tell what these are.
    write({"desk.csv": "q,a\nI am Maria,Hi\n", "feedback.csv": "id,feedback\n1,0\n"})
    if "agent_module" not in settings:
        write({"dump.txt": "I am Maria", "old/dump.json": {"1": ["I am Maria", "Hi"]}})
    files = {name.removeprefix("project/") for name in as_json(*BUNDLE)["files"] if name.startswith("project/")}
    assert files == {"config.json", "prompt.txt", *code}


@pytest.mark.parametrize(
    ("settings", "package"),
    [
        ({"user_model_id": "openai/gpt-5"}, "litellm"),
        ({"embedding_model_id": "cohere/embed-v4.0"}, "litellm"),
        ({"model_id": "anthropic:claude-opus-4"}, "litellm"),
        ({"judge_model_id": "claude-opus-4"}, "anthropic"),
        ({"teacher_model_id": "gpt-5"}, "openai"),
        ({"model_id": f"google:{MODEL}", "judge_model_id": "none", "embedding_model_id": "words"}, None),
    ],
)
def test_the_model_of_each_role_gets_its_client(index, settings, package):
    for name in ("anthropic", "openai"):
        index.add(name, metadata.version(name))
    configure(**settings)
    assert pins().keys() & {"litellm", "anthropic", "openai"} == {package} - {None}


def test_the_pydantic_ai_example_gets_its_framework(index):
    built = as_json("bundle", "out", "--agent-config", shipped("agent/market/config.json"))
    assert "pydantic-ai-slim" in built["requirements"]


def test_a_package_that_a_scorer_imports_must_be_among_the_requirements(index):
    configure(scorers=["checks.tone:polite"])
    optional = "try:\n    import mypy\nexcept ImportError:\n    pass\n"
    write({"checks/tone.py": f"{optional}from . import words\n{SCORER}", "notes.py": "import ruff"})
    write({"checks/words.py": "import json\nfrom google.cloud import storage, scheduler_v1\n"})
    message = error_of(*BUNDLE)
    assert "words.py, line 2" in message
    assert f"Add google-cloud-scheduler to {Path('shop/requirements.txt').resolve()}" in message
    write({"requirements.txt": "google-cloud-scheduler"})
    assert "google-cloud-scheduler" in pins()
    write({".gitignore": "words.py"})
    assert "words.py is left out" in error_of(*BUNDLE)


@pytest.mark.parametrize(
    "role", ["model_id", *(f"{each}_model_id" for each in ("teacher", "judge", "user", "embedding"))]
)
def test_a_local_model_is_refused_in_every_role(index, role):
    configure(**{role: "local/org/x"})
    with pytest.raises(InputError, match=f"^{role} is local/org/x, .* Set {role} in shop/config.json to a hosted"):
        require_hosted_models(CONFIG)


def test_a_deploy_uploads_nothing_when_the_agents_code_names_a_local_model(index, anonymous, monkeypatch):
    write({"agent.py": ADK.format("local/org/x")})
    with fake_google(monkeypatch) as cloud:
        deploy = ("deploy", "--agent-config", CONFIG)
        assert "The model in agent is local/org/x, which cannot run" in error_of(*deploy)
        configure(model_id=MODEL)
        cloud.function("gate")["serviceConfig"]["environmentVariables"] = {"DEMO_MODEL_ID": "local/org/y"}
        assert "DEMO_MODEL_ID is local/org/y" in error_of(*deploy)
        assert cloud.changes == []
    require_hosted_models(CONFIG)


def test_a_function_does_not_default_to_a_local_embedding_model(index):
    configure(model_id="openai/gpt-5")
    names = [Project(load_config(CONFIG), CONFIG.parent, deployed=each).embedder.name for each in (False, True)]
    assert (names[0].startswith("local/"), names[1]) == (True, "words")
