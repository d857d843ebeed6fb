"""Adds a finished run's figures to rows.jsonl, which is beside this file. No text of a prompt or a log goes in.

python eval/cycles/rows.py NAME RUN_FOLDER [--estimate FILE]

FILE is what `burnish cycle --dry-run --json` printed before that run.

Notes on the stored rows. All but demo had a large model in every role, and all but the demos had gate_repeats 1. The
four cycles from tau_airline to langgraph-gym compared questions by words. The estimate's constants come from four
cycles, two of them of desk, and none of them among the seven rows from policy-questions on.

- demo: the local judge and the example's scorer decide. It learns from 6 failures, and measures on 8 fresh questions.
- demo-hosted: `burnish demo --model`, with the default gate_repeats. It repairs desk from its made-up logs.
- desk, desk-from-logs: both reworded the sentence that skips a confirmation, and added the rule for group bookings.
  The second also passed 20 of 20 whole conversations in the sandbox, up from 6.
- langgraph-gym: a real agent under OpenInference, with a planted sentence that forbids a lookup. `explain` named it
  in 62 calls. In another prompt, a planted wrong price failed only 1 of 44 conversations, because the model believed
  its tool. `explain` named that sentence too, and the cycle stopped at good_enough.
- tau_airline: `reward` is the outcome. The cycle listed 13 problems, and confirmed no sentence.
- desk-rehearsed: none of its 452 requests was cached. Made-up feedback decided 12 of 40 conversations, and 26 failed
  in all. The agent in production ran 32 writes, and the functions ran none.
- policy-questions, rooms-2-logs, repairs-1-logs: these led to two corrections that their estimates lack. A run takes
  at least one call, and a question that a scorer fails gets no verdict. The policy prompt refused 57 of 60 questions
  in one call each, which nothing shows before a first run.
- repairs-1-logs, triage-1-logs: for a cycle that finds no candidate, the dry run gave 111 calls, 45% and 24% too low.
  The first's logs end at a proposed write, so the judge failed them all. The second has no policy_path, so the judge
  held each candidate to the faulty sentence.
"""

import argparse
import json
from pathlib import Path

ROWS = Path(__file__).with_name("rows.jsonl")


def stage(folder, name):
    file = folder / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None


def figures_of_gate(gate):
    sides = {side: {key: gate[side][key] for key in ("passed", "scored")} for side in ("before", "after")}
    return {key: gate[key] for key in ("outcome", "p_value", "held_out_cases", "held_out_steps")} | sides


def figures_of_estimate(estimate, calls_made):
    """The error is a share of the calls made."""
    return {
        "model_calls": estimate["model_calls"],
        "calls_by_stage": {name: cost["model_calls"] for name, cost in estimate["stages"].items()},
        "error": round(estimate["model_calls"] / calls_made - 1, 3) if calls_made else None,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--estimate", type=Path)
    options = parser.parse_args()
    result = stage(options.folder, "result")
    kept = ("outcome", "quality_before", "quality_after", "quality_basis", "agent_runs", "model_calls")
    row = {"name": options.name} | {key: result[key] for key in kept}
    if gate := stage(options.folder, "gate"):
        row["gate"] = figures_of_gate(gate)
    if options.estimate:
        row["calls_by_stage"] = result["calls_by_stage"]
        row["estimate"] = figures_of_estimate(json.loads(options.estimate.read_text()), result["model_calls"])
    rows = [json.loads(line) for line in ROWS.read_text().splitlines()] if ROWS.exists() else []
    rows = [*(each for each in rows if each["name"] != options.name), row]
    ROWS.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    print(json.dumps(row))


if __name__ == "__main__":
    main()
