"""Adds a finished run's figures to rows.jsonl, which is beside this file. No text of a prompt or a log goes in.

python eval/cycles/rows.py NAME RUN_FOLDER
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    result = stage(options.folder, "result")
    kept = ("outcome", "quality_before", "quality_after", "quality_basis", "agent_runs", "model_calls")
    row = {"name": options.name} | {key: result[key] for key in kept}
    if gate := stage(options.folder, "gate"):
        row["gate"] = figures_of_gate(gate)
    rows = [json.loads(line) for line in ROWS.read_text().splitlines()] if ROWS.exists() else []
    rows = [*(each for each in rows if each["name"] != options.name), row]
    ROWS.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    print(json.dumps(row))


if __name__ == "__main__":
    main()
