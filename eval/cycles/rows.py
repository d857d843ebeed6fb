"""Adds a finished run's figures to rows.jsonl, which is beside this file. No text of a prompt or a log goes in.

    python eval/cycles/rows.py NAME RUN_FOLDER [--gate RUN_FOLDER --config FILE]

With --gate, a later run of `burnish gate` on the cycle's cases, it also counts the held-out writes that were scored.
"""

import argparse
import json
from pathlib import Path

from burnish.cases.split import conversation_key
from burnish.core.config import load_config
from burnish.core.session import Session
from burnish.gate.record import GateRecord

ROWS = Path(__file__).with_name("rows.jsonl")


def stage(folder, name):
    file = folder / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None


def figures_of_gate(gate):
    sides = {side: {key: gate[side][key] for key in ("passed", "scored")} for side in ("before", "after")}
    return {key: gate[key] for key in ("outcome", "p_value", "held_out_cases", "held_out_steps")} | sides


def scored_writes(folder, gate, read_only):
    """Of every write in the held-out conversations, whether or not it became a case."""
    held_out = {case["conversation"] for case in stage(folder, "golden")["held_out"]}
    sessions = map(Session.model_validate, stage(folder, "sessions")["sessions"])
    calls = [call for session in sessions if conversation_key(session) in held_out for call in session.tool_calls]
    steps = [
        (live, candidate)
        for live, candidate in zip(gate.incumbent_trials, gate.candidate_trials, strict=True)
        if live.case.role == "holdout" and (call := live.case.logged.call) and call.may_write(read_only)
    ]
    return {
        "logged": sum(call.may_write(read_only) for call in calls),
        "steps": len(steps),
        "scored": sum(live.passed is not None and candidate.passed is not None for live, candidate in steps),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gate", type=Path)
    parser.add_argument("--config", type=Path, default=Path("config.json"))
    options = parser.parse_args()
    result = stage(options.folder, "result")
    kept = ("outcome", "quality_before", "quality_after", "quality_basis", "agent_runs", "model_calls")
    row = {"name": options.name} | {key: result[key] for key in kept}
    if gate := stage(options.gate or options.folder, "gate"):
        row["gate"] = figures_of_gate(gate)
    if options.gate:
        read_only = load_config(options.config).read_only_tools
        row["held_out_writes"] = scored_writes(options.folder, GateRecord.model_validate(gate), read_only)
    rows = [json.loads(line) for line in ROWS.read_text().splitlines()] if ROWS.exists() else []
    rows = [*(each for each in rows if each["name"] != options.name), row]
    ROWS.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    print(json.dumps(row))


if __name__ == "__main__":
    main()
