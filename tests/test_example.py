import os
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from google.adk.cli.fast_api import get_fast_api_app
from google.adk.cli.utils.agent_loader import AgentLoader

from burnish.cases.case import distinct
from burnish.cases.files import read_cases, read_questions
from burnish.cases.split import Split
from burnish.core.config import load_config
from burnish.core.files import shipped
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from scripted import Scripted

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(tmp_path):
    return Project.open(Path(as_json("init", tmp_path / "my agent")["config"]))


def test_init_copies_a_project_that_loads(example):
    agent = example.runner.build(example.registry.live().text)
    assert [tool.__name__ for tool in agent.root.tools] == example.config.read_only_tools
    assert [case.role for case in example.golden.cases()] == ["pinned"] * 3
    assert example.config.eval_cases_path.is_relative_to(example.folder)


@pytest.mark.parametrize(("name", "flaw"), [("policy", "For anything else, say"), ("desk", "exception to confirming")])
def test_the_demos_ship_unrepaired(name, flaw):
    """A cycle that is run in the checkout rewrites the prompt's file."""
    assert flaw in (shipped("agent") / name / "prompt.txt").read_text()


def test_init_and_demo_overwrite_nothing(example):
    assert "already exists" in error_of("init", example.folder)
    assert "already exists" in error_of("demo", example.folder)
    assert "The examples are: desk, market, policy" in error_of("init", "other", "--example", "nope")


def test_the_pool_has_enough_distinct_questions_for_the_gate_and_the_measurement(example):
    config = example.config
    pool = distinct(read_questions(config.traffic_pool), read_cases(config.eval_cases_path))
    assert len(pool) >= config.traffic_count + config.measure_count
    assert 0.4 < sum(Split([]).is_held_out(case.split_key) for case in pool) / len(pool) < 0.6


def test_adk_web_can_load_the_example():
    app = AgentLoader(str(ROOT / "agent")).load_agent("policy")
    assert [plugin.name for plugin in app.plugins] == ["burnish_prompt_version"]
    assert app.name == app.root_agent.name == load_config(ROOT / "agent/policy/config.json").app_name


def test_adks_server_answers_with_the_live_prompt(tmp_path, world, monkeypatch):
    config = as_json("init", tmp_path / "agents" / "served_example")["config"]
    (tmp_path / "new.txt").write_text("Be brief.")
    as_json("prompt", "set", "new.txt", "--agent-config", config)
    monkeypatch.setattr("burnish.models.resolve.resolve_model", lambda _: Scripted())
    where = {"app_name": "served_example", "user_id": "u", "session_id": "s"}
    session = "/apps/{app_name}/users/{user_id}/sessions/{session_id}".format(**where)

    with TestClient(get_fast_api_app(agents_dir="agents", web=False), base_url="http://localhost") as client:
        client.post(session).raise_for_status()
        client.post(
            "/run", json=where | {"new_message": {"role": "user", "parts": [{"text": "Hi"}]}}
        ).raise_for_status()
        assert client.get(session).json()["state"] == {"prompt_version": "2"}
    assert world.prompts[0].startswith("Be brief.")


def test_evaluating_the_example_needs_no_cloud_client(example):
    code = (
        "import sys, pathlib; sys.modules.update(dict.fromkeys(['google.cloud.bigquery', 'google.cloud.storage']));"
        "from burnish.wiring.project import Project;"
        "print(Project.open(pathlib.Path(sys.argv[1])).runner.build('Be brief.').name)"
    )
    command = [sys.executable, "-c", code, example.folder / "config.json"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PROJECT_ID": "p", "DATASET_ID": "d"})
    assert result.stdout == b"policy_assistant\n", result.stderr


def test_help_imports_no_model_library():
    code = (
        "import sys, burnish.cli.app; print([m for m in ('google.adk', 'google.genai', 'litellm') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_demo_ignores_a_deployments_settings(monkeypatch):
    monkeypatch.setenv("BURNISH_STORE", "gs://production")
    monkeypatch.setenv("DEMO_MODEL_ID", "local/absent.gguf")
    assert "absent.gguf" in error_of("demo")
    assert Path("burnish-demo/.burnish/prompts/history.json").exists()


def test_the_demo_on_a_hosted_model_repairs_the_desk_from_its_logs_and_a_misspelt_model_can_be_corrected(monkeypatch):
    assert "Unknown model 'gemnii'" in error_of("demo", "--model", "gemnii")
    assert "another kind of model" in error_of("demo", "burnish-demo-hosted", "--model", "local/absent.gguf")
    assert "absent.gguf" in error_of("demo", "--model", "local/absent.gguf")
    started = []
    monkeypatch.setattr("burnish.cli.demo.show_cycles", lambda call, options, **_: started.append((call, options)))
    assert burnish("demo", "--model", "gemini-3.8-flash").exit_code == 0
    ((call, options),) = started
    assert (call.project.config.app_name, call.project.config.model_id) == ("desk", "gemini-3.8-flash")
    assert [Path(source).name for source in options.sources] == ["made_up_logs.jsonl"]


def test_the_deployed_example_needs_no_local_runtime(example, monkeypatch):
    monkeypatch.setenv("BURNISH_STORE", "gs://production")
    assert example.runner.model_names("Be brief.") == ["gemini-3.8-flash"]
