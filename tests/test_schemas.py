import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from burnish.core.config import Config, load_config
from burnish.core.errors import InputError
from burnish.scoring.contracts.contract import read_contracts
from conftest import as_json

ROOT = Path(__file__).parents[1]
CONFIG = {"app_name": "desk", "agent_module": "agent"}
CONTRACT = {"agent_id": "desk", "version": 1, "prompt": "Hi", "eval": {"contains": ["hello"]}}


def committed(kind):
    return json.loads((ROOT / "schemas" / f"{kind}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("kind", ["config", "contract"])
def test_the_committed_schema_is_current_and_describes_every_key(kind):
    schema = as_json("schema", kind)
    assert schema == committed(kind), f"Run: burnish schema {kind} > schemas/{kind}.json"
    Draft202012Validator.check_schema(schema)
    keys = [pair for part in (schema, *schema["$defs"].values()) for pair in part.get("properties", {}).items()]
    assert [key for key, about in keys if not about.get("description") and key != "format"] == []


def test_the_manual_has_every_key_of_the_config():
    manual = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [key for key in Config.model_fields if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("kind", "document", "is_valid"),
    [
        *(("config", json.loads(path.read_text()), True) for path in sorted(ROOT.glob("agent/*/config.json"))),
        ("config", CONFIG | {"$schema": "config.schema.json"}, True),
        ("config", CONFIG | {"use_vertex_optimizer": True, "max_attempts": 2, "vertex_prompt_id": ""}, True),
        ("config", CONFIG | {"max_failure_extract": "auto", "budget": {"max_usd": None}}, True),
        ("config", CONFIG | {"max_failure_extract": 0}, False),
        ("config", CONFIG | {"read_only": []}, False),
        ("config", CONFIG | {"canary": {"share": 0.9}}, False),
        ("config", {"app_name": "desk"}, True),
        ("config", {"agent_module": "agent"}, False),
        ("config", CONFIG | {"scorers": "checks:refund"}, False),
        ("contract", json.loads((ROOT / "eval/market/prompt_eval.json").read_text()), True),
        ("contract", CONTRACT | {"$schema": "contract.schema.json"}, True),
        ("contract", [CONTRACT, CONTRACT | {"version": 2, "eval": {"contains": "hello"}}], True),
        ("contract", CONTRACT | {"eval": {"contain": ["hello"]}}, False),
        ("contract", CONTRACT | {"eval": {"max_tool_calls": -1}}, False),
        ("contract", [], False),
    ],
)
def test_the_schema_and_burnish_agree(kind, document, is_valid, tmp_path):
    assert Draft202012Validator(committed(kind)).is_valid(document) == is_valid
    (path := tmp_path / "file.json").write_text(json.dumps(document))
    read = load_config if kind == "config" else read_contracts
    if is_valid:
        assert read(path)
    else:
        with pytest.raises(InputError):
            read(path)
