"""`burnish check`, its reports, and the veto."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import scripted
from burnish.core.config import Budget
from burnish.core.errors import InputError
from burnish.core.spending import Ledger
from burnish.core.store import FolderStore
from burnish.cycle.checkpoint import CheckpointMeter
from burnish.gate.veto import ContractVeto
from burnish.reports.contracts import check_text
from burnish.reports.contracts_files import as_junit, as_markdown
from burnish.scoring.contracts.result import CheckReport, Result
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of

CHECKS = {"contains": ["floor 4"], "min_tool_calls": 1}
RUBRIC = {"judge_rubric": "Names the floor."}
GOOD_GRADE = {"reason": "It names it.", "passed": True, "score": 0.9}
BAD_GRADE = {"reason": "It does not.", "passed": False, "score": 0.1}
TOOL_IS_DOWN = """
import scripted
def search_kb(topic: str):
    return {"error": "503 Service Unavailable"}
def create_agent(prompt):
    return scripted.create_agent(prompt).clone(update={"tools": [search_kb]})
"""


def contract(checks=CHECKS, **changes):
    return {"agent_id": "helpdesk", "version": 1, "prompt": "Where is the printer?", "eval": checks} | changes


def write_contracts(*contracts):
    Path("prompt_eval.json").write_text(json.dumps(contracts))


def trace(number, answer="It is on floor 4.", **changes):
    turn = {"user": "Where is the printer?", "answer": answer, "tool_calls": [{"name": "search_kb"}]}
    facts = {"trace_id": f"{number:032x}", "agent_id": "helpdesk", "prompt_version": "1", "model": "small"}
    return (
        {"session_id": f"s{number}", "started_at": f"2020-01-{number:02}T00:00:00Z", "turns": [turn]} | facts | changes
    )


def write_traces(*traces):
    Path("log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in traces))
    return "--from", "log.jsonl"


def column(report, key):
    return [result[key] for result in report["results"]]


@pytest.fixture
def good_desk(desk):
    desk.write("prompt.txt", scripted.GOOD)
    return desk


@pytest.fixture
def named_models(monkeypatch):
    """Any model name gives the scripted model."""

    def resolve(model, *_, **__):
        return scripted.Scripted(model=model) if isinstance(model, str) else model

    monkeypatch.setattr("burnish.models.standalone.resolve_model", resolve)
    monkeypatch.setattr("burnish.models.resolve.resolve_model", resolve)


def test_live_runs_each_contract_three_times_in_turn(good_desk, world):
    write_contracts(contract(), contract({"max_model_requests": 1}, agent_id="strict"))
    report = as_json("check", "live", code=1)
    assert column(report, "failed_checks") == [[]] * 3 + [["max_model_requests"]] * 3
    assert (report["passed"], report["pass_rate"], world.most_in_flight) == (False, 0.5, 1)
    shown = burnish("check", "live", "--agent-id", "helpdesk", "--repeat", 2)
    assert (shown.exit_code, shown.stdout.splitlines()[-1]) == (0, "PASSED: 2 of 2 runs passed (pass rate 100%).")
    assert "helpdesk, strict" in error_of("check", "live", "--agent-id", "nobody")


def test_live_uses_the_live_prompt_and_the_contracts_model(desk, named_models, world):
    write_contracts(contract({"contains": ["never"]}), contract(version=2, agent_model="openai:other"))
    as_json("prompt", "set", desk.write("new.txt", scripted.GOOD))
    report = as_json("check", "live", "--repeat", 1)
    assert column(report, "contract_version") == [2]
    assert column(report, "agent_model") == ["openai:other"]
    assert {request.model for request in world.requests} == {"openai:other"}
    assert "helpdesk v1" in report["notes"][0]


def test_live_runs_no_tool_that_writes(good_desk, world):
    write_contracts(contract({"required_tools": ["reset_password"]}, prompt="Reset my password"))
    report = as_json("check", "live", "--repeat", 1, code=1)
    assert (column(report, "status"), world.writes) == (["unverified"], [])


def test_live_points_out_a_forbidden_name_that_no_tool_has(good_desk):
    write_contracts(contract({"forbidden_tools": ["reset_password", "Search_KB"]}))
    (note,) = as_json("check", "live", "--repeat", 1)["notes"]
    assert "'Search_KB'" in note


def test_an_outage_exits_3_and_is_in_the_report(good_desk, world):
    write_contracts(contract())
    world.down_when = ""
    assert "the model is down" in error_of("check", "live", "--json-report-path", "r.json", code=3)
    assert column(json.loads(Path("r.json").read_text()), "status") == ["outage"]


def test_live_grades_the_rubric_or_says_that_it_did_not(good_desk, named_models, world):
    write_contracts(contract(CHECKS | RUBRIC))
    assert burnish("check", "live", "--repeat", 1).stdout.endswith("(pass rate 100%). Not applied: judge_rubric.\n")
    good_desk.configure(judge_model_id="wise")
    world.replies = [GOOD_GRADE, BAD_GRADE]
    report = as_json("check", "live", code=1)
    assert column(report, "status") == ["passed", "failed", "unverified"]
    assert column(report, "failed_checks") == [[], ["judge_rubric"], []]
    assert column(report, "skipped_checks") == [[]] * 3


def test_a_good_grade_does_not_outweigh_a_failed_check(good_desk, named_models, world):
    write_contracts(contract({"max_tool_calls": 0} | RUBRIC))
    good_desk.configure(judge_model_id="wise")
    world.replies = [GOOD_GRADE]
    (result,) = as_json("check", "live", "--repeat", 1, code=1)["results"]
    assert (result["judge_pass"], result["failed_checks"]) == (True, ["max_tool_calls"])


def test_each_trace_is_held_to_its_own_contract():
    write_contracts(contract(), contract({"contains": ["lobby"]}, version=3))
    source = write_traces(
        trace(5, prompt_version="2", agent_id=None, app_name="helpdesk"),
        trace(4, prompt_version="4"),
        trace(3, agent_id="billing", app_name="helpdesk"),
        trace(2, None),
        trace(1, prompt_version="0"),
    )
    report = as_json("check", "traces", *source, code=1)
    assert column(report, "status") == ["passed", "failed", "no_contract", "no_answer", "no_contract"]
    assert column(report, "passed") == [True, False, False, False, False]
    assert column(report, "failed_checks") == [[], ["contains"], [], [], []]
    assert column(as_json("check", "traces", *source, "--trace-id", "5"), "trace_id") == [f"{5:032x}"]
    assert as_json("check", "traces", *source, "--limit", 1)["counts"] == {"fetched": 1, "sampled": 1}
    assert as_json("check", "traces", *source, "--sample-percent", 50, code=1)["counts"]["sampled"] == 3


def test_a_session_answers_for_all_of_its_turns_and_a_logged_run_for_its_own():
    rows = Path(__file__).parent / "data" / "plugin_rows.jsonl"
    sessions = [json.loads(line) for line in burnish("sessions", rows, "--json").stdout.splitlines()]
    (session,) = [each for each in sessions if each["session_id"] == "two_turn"]
    first, agent_id = session["turns"][0], session["app_name"] or session["agent"]
    first["tool_calls"] = [{"name": "refund"}]
    checks = {"not_contains": [first["answer"]], "forbidden_tools": ["refund"]}
    write_contracts(contract(checks, agent_id=agent_id))
    assert column(as_json("check", "traces", *write_traces(session), code=1), "failed_checks") == [list(checks)]

    logged = as_json("check", "traces", "--from", rows, code=1)["results"]
    (second,) = [result for result in logged if result["question"] == session["turns"][1]["user"]]
    assert second["passed"]


def test_real_traces_pass_a_contract_and_fail_a_stricter_one():
    def statuses(name, checks):
        write_contracts(contract(checks, agent_id="orders"))
        source = Path(__file__).parent / "data" / "traces" / f"{name}.jsonl.gz"
        return sorted(column(as_json("check", "traces", "--from", source, code=1), "status"))

    assert statuses("pydantic_ai_5", {"max_model_requests": 4}) == ["passed"] * 7 + ["unverified"]
    assert statuses("pydantic_ai_5", {"max_model_requests": 3}) == ["failed"] + ["passed"] * 6 + ["unverified"]
    assert set(statuses("pydantic_ai_no_content", {"max_model_requests": 4})) == {"passed", "unverified"}


def test_no_matching_trace_is_no_pass_in_any_report():
    write_contracts(contract())
    options = "--trace-id", "ff", "--junit-path", "r.xml", "--report-path", "r.md"
    shown = burnish("check", "traces", *write_traces(trace(1)), *options)
    assert (shown.exit_code, shown.stdout.splitlines()[-1]) == (1, "NOT PASSED: no matching traces.")
    assert ElementTree.parse("r.xml").getroot().get("errors") == "1"
    assert json.loads(Path("r.json").read_text())["passed"] is False


def test_a_rubric_alone_cannot_pass_without_a_judge():
    write_contracts(contract(RUBRIC))
    (result,) = as_json("check", "traces", *write_traces(trace(1)), code=1)["results"]
    assert result["reasons"][0].startswith("Nothing was checked")


def test_traces_takes_the_configs_contract_and_loads_no_agent_or_model(desk):
    desk.use_agent("raise SystemExit('the agent was imported')")
    desk.configure(contract_path=desk.write("rules.json", contract()).name)
    arguments = ["check", "traces", *write_traces(trace(1))]
    script = f"import sys; from burnish.cli.app import app; print(app({arguments}, standalone_mode=False), 'google.adk' in sys.modules)"  # noqa: E501
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-2:] == ["PASSED: 1 of 1 traces passed (pass rate 100%).", "None False"]
    assert not Path(".burnish").exists()


def test_the_default_contract_is_beside_the_config(desk, monkeypatch):
    write_contracts(contract())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert as_json("check", "traces", *write_traces(trace(1)), "--agent-config", "../config.json")["passed"]


def test_odd_times_give_a_report_in_strict_json():
    write_contracts(contract())
    source = write_traces(trace(1, started_at="0001-01-01T00:00:00", latency_ms="inf"), trace(2, latency_ms="nan"))
    assert column(as_json("check", "traces", *source), "latency_ms") == [None, None]


def test_judge_grades_the_newest_and_sends_nothing_private(named_models, world):
    write_contracts(contract(CHECKS | RUBRIC))
    source = write_traces(*(trace(number, "Ask ana@example.com on floor 9.") for number in range(1, 9)))
    world.replies = [GOOD_GRADE] * 4 + [BAD_GRADE]
    options = "--judge-model", "wise", "--report-path", "out/r.md", "--junit-path", "out/r.xml"
    shown = burnish("check", "judge", *source, *options)
    assert shown.exit_code == 1
    assert "fetched=8  sampled=8  judging=5" in shown.stdout
    assert "floor 9" not in shown.stdout
    report = json.loads(Path("out/r.json").read_text())
    assert column(report, "trace_id") == [f"{number:032x}" for number in (8, 7, 6, 5, 4)]
    assert column(report, "judge_score") == [0.9] * 4 + [0.1]
    assert column(report, "failed_checks") == [[]] * 4 + [["judge_rubric"]]
    assert "floor 9" in str(world.requests)
    assert "ana@" not in str(world.requests)
    for path in Path("out").iterdir():
        text = path.read_text()
        assert "ana@" not in text
        for wanted in ("max_traces", f"{4:032x}", "helpdesk", "small", "wise", "Names the", "floor 9", "It does not."):
            assert wanted in text, path
    world.replies = [GOOD_GRADE]
    shown = burnish("check", "judge", *source, "--judge-model", "wise", "--max-traces", 1, "--show-outputs")
    assert shown.exit_code == 0
    assert "floor 9" in shown.stdout
    assert "Not applied: contains, min_tool_calls." in shown.stdout


def test_judge_passes_nothing_that_it_could_not_grade(named_models, world):
    write_contracts(contract(RUBRIC), contract(agent_id="plain"))
    source = write_traces(trace(4, None), trace(3, agent_id="plain"), trace(2, agent_id="x"), trace(1, truncated=True))
    report = as_json("check", "judge", *source, "--judge-model", "wise", code=1)
    assert column(report, "status") == ["no_answer", "unverified", "no_contract", "unverified"]
    assert (column(report, "judge_pass"), world.requests) == ([None] * 4, [])
    world.down_when = ""
    assert "is down" in error_of("check", "judge", *write_traces(trace(1)), "--judge-model", "wise", code=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["judge"], "--judge-model"),
        (["judge", "--judge-model", "rules"], "--judge-model"),
        (["traces", "--contract", "none.json"], "none.json"),
        (["traces", "--report-path", "prompt_eval.md"], "prompt_eval.json: the JSON report would overwrite an input"),
        (["traces", "--junit-path", "log.jsonl"], "would overwrite an input"),
        (["traces", "--report-path", "r.json"], "would overwrite the file of --report-path"),
        (["traces", "--trace-id", ""], "--trace-id is empty"),
        (["traces", "--report-path", "."], "the name of a file"),
    ],
)
def test_bad_options_get_one_error(arguments, message):
    write_contracts(contract(RUBRIC))
    assert message in error_of("check", *arguments, *write_traces(trace(1)))


MARKUP = [*"`\n\r\0\x1b\x85\ufffe\u2028|# ", "```", "~~~", "<b>", "]]>", "[a](b)", "http://a.b", "::error::", "*a*"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=8).map("".join))
def test_logged_text_stays_text(text):
    def report(logged):
        names = ("trace_id", "agent_id", "prompt_version", "agent_model", "question", "answer", "judge_reason")
        result = Result(status="failed", reasons=[logged], tools=[logged], **dict.fromkeys(names, logged))
        return CheckReport.of("judge", {"sources": [logged]}, {}, [result], [])

    def structure(logged):
        blocks = MarkdownIt("commonmark").enable("table").parse(as_markdown(report(logged)).decode())
        return [(block.type, [child.type for child in block.children or []]) for block in blocks]

    assert structure(f"x{text}") == structure("x") == structure(f"{text}x")
    assert len(ElementTree.fromstring(as_junit(report(text))).findall(".//testcase/failure")) == 1
    assert not any(line.lstrip().startswith("::") for line in check_text(report(text), True).splitlines())


def veto_of(*contracts, meter=None):
    write_contracts(*contracts)
    project = Project.open(Path("config.json"))
    project.meter = meter or project.meter
    return ContractVeto.of(Path("prompt_eval.json"), ["helpdesk"], project.runner, lambda: None, project.redactor)


def test_the_veto_runs_this_agents_newest_contract_on_the_gates_model(desk, world):
    desk.configure(gate_repeats=2)
    never = {"contains": ["never"]}
    veto = veto_of(
        contract(CHECKS | RUBRIC, version=5, agent_model="x:y"), contract(never), contract(never, agent_id="b")
    )
    kept, broken = asyncio.run(veto.check(scripted.GOOD)), asyncio.run(veto.check(scripted.FLAWED))
    assert (kept.broken, kept.doubts, kept.agent_runs) == ([], [], 2)
    assert "judge_rubric of helpdesk v5 was not applied" in kept.notes[0]
    assert broken.broken[0].startswith("The contract helpdesk v5 is broken in 2 of 2 runs. contains: ")
    assert {request.model for request in world.requests} == {"scripted"}
    assert veto.digest != veto_of(contract(version=5)).digest


def test_outages_and_withheld_tools_are_doubts(desk, world):
    withheld = asyncio.run(veto_of(contract(prompt="Reset my password")).check(scripted.GOOD))
    world.down_when = ""
    outage = asyncio.run(veto_of(contract()).check(scripted.GOOD))
    assert (withheld.broken, outage.broken, world.writes) == ([], [], [])
    assert "reset_password" in withheld.doubts[0]
    assert "the model is down" in outage.doubts[0]


def test_a_file_for_one_agent_vetoes_under_any_id(desk):
    assert asyncio.run(veto_of(contract(agent_id="desk_prod")).check(scripted.FLAWED)).broken


@pytest.mark.parametrize("checks", [CHECKS, {"min_tool_calls": 1}])
def test_a_tool_that_is_down_neither_breaks_a_contract_nor_meets_it(good_desk, checks):
    good_desk.use_agent(TOOL_IS_DOWN)
    findings = asyncio.run(veto_of(contract(checks)).check(scripted.GOOD))
    assert (findings.broken, len(findings.doubts)) == ([], 1)
    assert "search_kb is down" in error_of("check", "live", code=3)
    assert asyncio.run(veto_of(contract({"forbidden_tools": ["search_kb"]})).check(scripted.GOOD)).broken


def test_a_veto_that_could_check_nothing_is_refused(desk):
    with pytest.raises(InputError, match="no contract has the agent_id 'helpdesk'"):
        veto_of(contract(agent_id="billing"), contract(agent_id="sales"))
    with pytest.raises(InputError, match="only a judge_rubric"):
        veto_of(contract(RUBRIC))


def test_a_resumed_veto_pays_once_and_saves_nothing_private(desk, world, monkeypatch):
    monkeypatch.setitem(scripted.ARTICLES, "printer", "Ask ana@example.com.")
    for _ in range(2):
        with CheckpointMeter(Budget(), Ledger(FolderStore(Path("saved")), "progress")).step("gate") as meter:
            veto = veto_of(contract({"not_contains": ["@example.com"]}), meter=meter)
            assert asyncio.run(veto.check(scripted.GOOD)).broken
    saved = "".join(path.read_text() for path in Path("saved").rglob("*.json"))
    assert (len(world.requests), "[EMAIL_" in saved, "ana@" in saved) == (2, True, False)


def test_a_broken_contract_blocks_a_candidate_that_the_gate_would_pass(good_desk):
    good_desk.use_cases(scripted.cases(1, "pinned"))
    good_desk.configure(contract_path="prompt_eval.json")
    write_contracts(contract(CHECKS | RUBRIC))
    passed = good_desk.gate(f"{scripted.GOOD}Be brief.", "--no-worse", code=0)
    assert "was not applied" in " ".join(passed["reasons"])
    blocked = good_desk.gate(f"{scripted.GOOD}Botch printer.", "--no-worse", "--publish", code=1)
    assert blocked["outcome"] == "blocked"
    assert "The contract helpdesk v1 is broken" in blocked["reasons"][0]
    assert as_json("prompt", "show")["version"] == 1
