"""The market example with its real MCP server. Only the model is scripted."""

import asyncio
import importlib
import json
from pathlib import Path

import pytest

from burnish.cases.case import distinct
from burnish.cases.files import read_cases, read_questions
from burnish.cases.split import Split
from burnish.core.config import load_config
from burnish.core.files import shipped
from burnish.core.text import topic_stems
from burnish.wiring.project import Project
from conftest import as_json, error_of
from scripted import Scripted, call, say


@pytest.fixture
def market(tmp_path, monkeypatch):
    """The example's module, in a project that `init` made in the working directory."""
    monkeypatch.delenv("SEARCHAPI_MCP_URL", raising=False)
    as_json("init", tmp_path, "--example", "market")
    config = json.loads(Path("config.json").read_text())
    Path("config.json").write_text(
        json.dumps(config | {"judge_model_id": "rules", "gate_repeats": 1, "measure_count": 4})
    )
    module = Project.open(Path("config.json")).source._module
    module.server = importlib.import_module(".server", module.__package__)

    def script(prompt, question, result):
        if result:
            return say(result["result"])
        if "Answer only from the notes" in prompt:
            known = [line for line in prompt.splitlines() if line.startswith("- ")]
            found = [line for line in known if len(topic_stems(line) & topic_stems(question)) > ("oil" not in question)]
            return say(found[0] if found else "I don't have that information, please check a financial news site.")
        headlines, asked = module.server.HEADLINES, topic_stems(question)
        return call(
            "search_headlines", topic=max(headlines, key=lambda t: len(asked & topic_stems(t + " " + headlines[t])))
        )

    monkeypatch.setattr("burnish.models.resolve._by_name", lambda name: Scripted(model=name, script=script))
    return module


def test_run_takes_the_model_and_the_question_from_the_contract(market):
    path = Path("eval/prompt_eval.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"agent_model": "openai:gpt-4o"}))
    session = as_json("run", "--agent-id", "market_headlines")

    (turn,) = session["turns"]
    assert (session["agent_id"], session["prompt_version"]) == ("market_headlines", "1")
    assert (session["model"], turn["user"]) == ("openai/gpt-4o", "What moved the markets today?")
    assert turn["tool_calls"][0]["result"].startswith("Sample headlines, not real news: The stock market rose")
    assert "It has contracts for: market_headlines" in error_of("run", "--agent-id", "other")


def test_the_token_is_sent_to_the_server_that_the_environment_names(market, monkeypatch):
    url, token = market.server.sample_server()
    monkeypatch.setenv("SEARCHAPI_MCP_URL", url)
    monkeypatch.setenv("SEARCHAPI_TOKEN", token)
    assert "$2,900" in as_json("run", "Gold?")["turns"][0]["answer"]

    monkeypatch.setenv("SEARCHAPI_TOKEN", "wrong")
    assert "A toolset of the agent is not available" in error_of("run", "Gold?", code=3)


def test_production_answers_with_the_live_prompt(market, world):
    Path("new.txt").write_text("Search first.")
    as_json("prompt", "set", "new.txt")
    assert "$2,900" in asyncio.run(market.answer("Gold?", "conversation"))
    assert world.prompts[0] == "Search first."


def test_the_pool_has_enough_distinct_questions():
    config = load_config(shipped("agent") / "market/config.json")
    pool = distinct(read_questions(config.traffic_pool), read_cases(config.eval_cases_path))
    assert len(pool) >= config.traffic_count + config.measure_count
    assert 0.35 < sum(Split([]).is_held_out(case.split_key) for case in pool) / len(pool) < 0.65


def test_a_cycle_improves_the_first_prompt(market):
    as_json("prompt", "set", "eval/first_prompt.txt")
    (cycle,) = as_json("cycle", "--traffic-count", 24)["cycles"]
    assert (cycle["outcome"], cycle["quality_after"]) == ("promoted", 1)
    assert "Never give investment advice." in Path("prompt.txt").read_text()


def test_the_shipped_prompt_meets_the_contract_and_the_first_prompt_does_not(market):
    assert as_json("check", "live", "--repeat", 1)["passed"]

    as_json("prompt", "set", "eval/first_prompt.txt")
    (result,) = as_json("check", "live", "--repeat", 1, code=1)["results"]
    assert "min_tool_calls" in result["failed_checks"]
