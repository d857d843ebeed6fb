"""`burnish check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import DEFAULT_CONFIG, Call, command
from burnish.core.errors import InputError, ServiceError

if TYPE_CHECKING:
    from burnish.models.calls import Caller
    from burnish.reports.contracts_files import ReportFiles
    from burnish.scoring.contracts.result import CheckReport

app = typer.Typer(no_args_is_help=True, help="Hold live runs or stored traces to a behaviour contract.")

ContractFile = Annotated[
    Path | None, typer.Option(metavar="FILE", show_default="the config's contract_path, else prompt_eval.json")
]
ReportPath = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a Markdown report, and JSON beside it.")]
JsonPath = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JSON report.")]
JunitPath = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit XML report.")]
Sources = Annotated[
    list[str],
    typer.Option("--from", metavar="SOURCE", help="A file, a folder, bq://PROJECT.DATASET.TABLE or tempo+http://HOST."),
]
TraceId = Annotated[str | None, typer.Option(help="Only this trace, in hex.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Fetch only the newest traces.")]
Percent = Annotated[float, typer.Option(min=0, max=100, help="Check this share of them, and at least one.")]
Seed = Annotated[int, typer.Option(help="The same seed draws the same sample.")]
Lookback = Annotated[int, typer.Option(min=1, help="How far back to search Tempo or BigQuery. Files are read whole.")]


@app.command()
@command
def live(
    call: Call,
    contract: ContractFile = None,
    agent_id: Annotated[str | None, typer.Option(help="Only this agent's contract.")] = None,
    repeat: Annotated[int, typer.Option(min=1, help="Runs of each contract.")] = 3,
    report_path: ReportPath = None,
    json_report_path: JsonPath = None,
    junit_path: JunitPath = None,
) -> None:
    """Run the live prompt on each contract. Only read-only tools run."""
    import asyncio

    from burnish.gate.live_check import LiveCheck, absent_forbidden_tools
    from burnish.models.calls import Caller
    from burnish.scoring.contracts.contract import contracts_of, not_replaced, read_contracts
    from burnish.scoring.contracts.result import CheckReport, Result

    path = _contract_path(call, contract)
    contracts = read_contracts(path)
    if agent_id is not None:
        contracts = contracts_of(contracts, [agent_id], path)
    files = _report_files(call, [path], report_path, json_report_path, junit_path)
    project = call.project
    prompt = project.registry.live()
    due = not_replaced(contracts, prompt.version)
    notes = [f"Not run: {each.name}, which a newer contract replaces." for each in contracts if each not in due]
    plan = [(each, project.runner_for(each.agent_model or project.config.model_id)) for each in due]
    to_grade = [runner for each, runner in plan if each.eval.judge_rubric]
    rubric_judge = None
    if to_grade and not project.config.judge_model_id:
        # The default judge is the agent's model, which here is the contract's.
        rubric_judge = Caller(to_grade[0].build(prompt.text).models[0], project.meter)
    elif to_grade and not (rubric_judge := project.judges_model()):
        notes.append("The rules judge cannot grade a judge_rubric. Set judge_model_id to a model.")
    check = LiveCheck(prompt.text, str(prompt.version), rubric_judge, project.redactor)

    async def run() -> list[Result]:
        notes.extend(await absent_forbidden_tools(due, plan[0][1], prompt.text))
        return await check.run(plan, repeat)

    results = asyncio.run(run())
    selection = {"contract": str(path), "agent_id": agent_id, "repeat": repeat}
    counts = {"contracts": len(due), "runs": len(results)}
    _finish(call, CheckReport.of("live", selection, counts, results, notes), files)


@app.command()
@command
def traces(
    call: Call,
    sources: Sources,
    contract: ContractFile = None,
    trace_id: TraceId = None,
    limit: Limit = None,
    sample_percent: Percent = 100,
    seed: Seed = 0,
    lookback_minutes: Lookback = 1440,
    report_path: ReportPath = None,
    json_report_path: JsonPath = None,
    junit_path: JunitPath = None,
) -> None:
    """Hold stored traces to their contracts. Calls no model or tool, so it leaves out judge_rubric."""
    from burnish.scoring.contracts.traces import Selection, check_traces

    path = _contract_path(call, contract)
    files = _report_files(call, [path, *map(Path, sources)], report_path, json_report_path, junit_path)
    selection = Selection(path, sources, trace_id, limit, sample_percent, seed, lookback_minutes)
    _finish(call, check_traces(selection), files)


@app.command()
@command
def judge(
    call: Call,
    sources: Sources,
    contract: ContractFile = None,
    trace_id: TraceId = None,
    limit: Limit = None,
    sample_percent: Percent = 100,
    seed: Seed = 0,
    lookback_minutes: Lookback = 1440,
    max_traces: Annotated[int, typer.Option(min=1, help="Judge only the newest of the sample.")] = 5,
    judge_model: Annotated[str | None, typer.Option(show_default="the config's judge")] = None,
    show_outputs: Annotated[bool, typer.Option("--show-outputs", help="Print each answer.")] = False,
    report_path: ReportPath = None,
    json_report_path: JsonPath = None,
    junit_path: JunitPath = None,
) -> None:
    """Grade stored answers against their contracts' judge_rubric, and nothing else."""
    import asyncio

    from burnish.scoring.contracts.trace_grading import judge_traces
    from burnish.scoring.contracts.traces import Selection

    path = _contract_path(call, contract)
    files = _report_files(call, [path, *map(Path, sources)], report_path, json_report_path, junit_path)
    selection = Selection(path, sources, trace_id, limit, sample_percent, seed, lookback_minutes)
    report = asyncio.run(judge_traces(selection, max_traces, lambda: _judge(call, judge_model)))
    _finish(call, report, files, show_outputs)


def _contract_path(call: Call, given: Path | None) -> Path:
    from burnish.core.config import load_config
    from burnish.scoring.contracts.contract import default_file

    if given:
        return given
    config_file = call.named_config or DEFAULT_CONFIG
    if call.has_config and (configured := load_config(config_file).contract_path):
        return configured
    if not (path := default_file(config_file.parent)).exists():
        raise InputError(f"There is no {path} here. Pass --contract FILE, or set contract_path in the config.")
    return path


def _judge(call: Call, model_id: str | None) -> "Caller":
    from burnish.core.config import NO_JUDGE, RULES
    from burnish.models.standalone import standalone_caller

    if call.has_config:
        if caller := call.project.judges_model(model_id):
            return caller
    elif model_id and model_id not in (RULES, NO_JUDGE):
        return standalone_caller(model_id)
    raise InputError("Only a model can grade a rubric, and `rules` is not one. Pass --judge-model MODEL.")


def _report_files(
    call: Call, inputs: Sequence[Path], markdown: Path | None, json: Path | None, junit: Path | None
) -> "ReportFiles":
    from burnish.reports.contracts_files import ReportFiles

    return ReportFiles.at(markdown, json, junit, [*inputs, call.named_config or DEFAULT_CONFIG])


def _finish(call: Call, report: "CheckReport", files: "ReportFiles", show_outputs: bool = False) -> None:
    from burnish.reports.contracts import check_text

    try:
        call.show(report, check_text(report, show_outputs))
    finally:
        # A closed pipe must not lose what was paid for.
        files.write(report)
    if outage := report.outage:
        raise ServiceError(f"An outage stopped the check. {outage.reasons[-1]}")
    if not report.passed:
        raise typer.Exit(1)
