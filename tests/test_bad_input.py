import json

import pytest

from burnish.core.config import load_config
from conftest import as_json, error_of


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quality_treshold": 0.9}, "did you mean 'quality_threshold'"),
        ({"limits": {"latency": 5}}, "limits: unknown key 'latency'; did you mean 'latency_ms'"),
        ({"quality_threshold": 95}, "quality_threshold: Input should be less than or equal to 1"),
        ({"max_failure_extract": 0}, "max_failure_extract: expected null"),
        ({"agent_module": "nowhere"}, "Cannot import agent_module 'nowhere'"),
        ({"agent_module": "json"}, "must export create_agent"),
        ({"eval_cases_path": "gone.json"}, "gone.json: No such file"),
        ({"traffic_generator": "gone.py"}, "gone.py: no such file"),
        ({"model_id": "gpt9000x"}, "Unknown model 'gpt9000x'"),
        ({"model_id": "local/gone.gguf"}, "gone.gguf: no such file"),
        ({"promotion": "never"}, "promotion"),
        ({"store": "s3://bucket"}, "a folder or gs://"),
    ],
)
def test_a_wrong_config_is_named_before_any_model_call(desk, world, changes, message):
    before, config = desk.state(), (desk.folder / "config.json").read_text()
    desk.configure(**changes)
    assert message in error_of("cycle")

    desk.write("config.json", config)
    assert desk.state() == before
    assert world.requests == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ('{"eval_cases": []}', "eval_cases is empty"),
        ('{"eval_cases": [\n{"question": "a"},]}', "line 2, column"),
        ('{"eval_cases": [{"question": "a"}, {"question": " "}]}', "eval_cases[1].question"),
        ('{"eval_cases": [{"question": "a", "contain": ["b"]}]}', "did you mean 'contains'"),
        ('{"eval_cases": [{"question": "a", "id": 1}, {"question": "b", "id": 1}]}', "the same id, '1'"),
        ('{"eval_cases": [], "eval_cases": []}', "appears twice"),
        ('"text"', "expected a JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_broken_cases_file_is_named(desk, content, message):
    desk.configure(eval_cases_path="cases.json")
    desk.write("cases.json", content)
    error = error_of("cycle")
    assert "cases.json" in error
    assert message in error


def test_an_error_in_the_agents_module_names_its_line(desk):
    desk.use_agent("import os\n\nos.environ['MISSING_SETTING']\n")
    error = error_of("cycle")
    assert "line 3" in error
    assert "MISSING_SETTING" in error


def test_no_config(tmp_path):
    assert "--agent-config" in error_of("cycle")
    assert "other.json" in error_of("--agent-config", "other.json", "prompt", "show")


def test_files_saved_on_windows_read_the_same(desk):
    desk.use_cases([{"question": "Où?"}])
    before = as_json("golden", "list")
    for name in ("config.json", "cases.json", "prompt.txt"):
        path = desk.folder / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert as_json("golden", "list") == before
    assert "\r" not in as_json("prompt", "show")["text"]

    (desk.folder / "cases.json").write_text("{}", encoding="utf-16")
    assert "Save the file as UTF-8" in error_of("golden", "list")


def test_a_config_for_googles_example_loads(desk):
    config = {
        "app_name": "company_info_agent",
        "agent_module": "agent.agent",
        "prompts_path": "agent/prompts.py",
        "model_id": "gemini-2.5-flash",
        "max_attempts": 5,
        "teacher_model_id": None,
        "prompt_storage": "vertex",
        "vertex_prompt_id": "",
        "use_vertex_optimizer": True,
    }
    loaded = load_config(desk.write("google.json", json.dumps(config)))
    assert (loaded.optimizer, loaded.optimizer_max_iterations) == ("vertex", 5)
    assert loaded.prompts_path == desk.folder / "agent/prompts.py"


def test_env_file_is_loaded_before_the_agent(desk, world):
    desk.use_agent("import os\nassert os.environ['DESK_SETTING'] == 'on'\nfrom scripted import create_agent")
    assert as_json("run", "vpn?", "--env", desk.write(".env", "DESK_SETTING=on\n"))["complete"]
