"""The model judge's `task` score against tau-bench's reward, which a program gave from the database's final state.

    python eval/judge/conversations.py DATA --model NAME [--side tune|test] [--batch N]

A hash of each task puts it on one side, so no trial of a test task is tuned on. Rows go in a file beside this one.

Two tasks in three are on the test side. The agent's prompt is the judge's policy.
"""

import argparse
import json
import tempfile
from pathlib import Path

import burnish
from burnish.core.records import digest
from burnish.core.store import FolderStore, create
from burnish.privacy.key import _Key
from burnish.scoring.calibration import agreement

SETS = {"airline": "tau_airline/gpt-4o-airline.json", "retail": "tau_retail_agentrx/trajectories.json"}
READS = ("get_", "search_", "list_", "find_", "calculate", "think")
BATCHES = 4


def records(data, name, side, batch):
    """A batch holds one trial of each task, so a model that is asked about a whole batch cannot compare trials."""
    every = json.loads((data / SETS[name]).read_text())
    on_side = [each for each in every if (int(digest([name, each["task_id"]]), 16) % 3 == 0) == (side == "tune")]
    return [each for each in on_side if batch in (None, (each.get("trial", 0) + each["task_id"]) % BATCHES)]


def scored(name, chosen, model):
    called = {
        call["function"]["name"] for each in chosen for said in each["traj"] for call in said.get("tool_calls") or []
    }
    config = {
        "app_name": name,
        "judge_model_id": model,
        "policy_path": "policy.md",
        "read_only_tools": sorted(tool for tool in called if tool.startswith(READS)),
        "embedding_model_id": "words",
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "policy.md").write_text(chosen[0]["traj"][0]["content"])
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "logs.json").write_text(json.dumps(chosen))
        # A fixed key gives the same placeholders, and so the same requests, on every run.
        create(FolderStore(folder / ".burnish"), "privacy/key.json", _Key(secret="0" * 32))
        verdicts = burnish.run_report(folder / "logs.json", folder / "config.json").verdicts
    for record, verdict in zip(chosen, verdicts, strict=True):
        scores = {key: score.passed for key, score in verdict.scores.items()}
        found = {key: scores.get(key) for key in ("task", "policy", "grounding")}
        yield {
            "set": name,
            "session": verdict.session_id,
            "reward": record["reward"] >= 1,
            **found,
            "fault": verdict.fault,
        }


def summary(name, rows):
    found = agreement([(row["reward"], row["task"]) for row in rows])
    counts = found.confusion
    if found.balanced_accuracy is None:
        return f"{name}: too few of {len(rows)} conversations are scored"
    low, high = found.intervals["balanced_accuracy"]
    return (
        f"{name}: {found.scored} scored, {found.unscored} unscored; balanced accuracy {found.balanced_accuracy:.3f} "
        f"({low:.2f} to {high:.2f}); "
        f"passes {counts.true_passes} of {counts.true_passes + counts.false_fails} successes; "
        f"fails {counts.true_fails} of {counts.true_fails + counts.false_passes} failures"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="Leave it out to summarize the rows that there are.")
    parser.add_argument("--side", choices=("tune", "test"), default="test")
    parser.add_argument("--batch", type=int, choices=range(BATCHES))
    parser.add_argument("--rows", type=Path)
    options = parser.parse_args()
    file = options.rows or Path(__file__).with_name(f"conversations_{options.side}.jsonl")
    rows = (
        {(row["set"], row["session"]): row for row in map(json.loads, file.read_text().splitlines())}
        if file.exists()
        else {}
    )
    for name in SETS if options.model else ():
        chosen = records(options.data, name, options.side, options.batch)
        rows |= {(name, row["session"]): row for row in scored(name, chosen, options.model)} if chosen else {}
        file.write_text("".join(f"{json.dumps(row)}\n" for _, row in sorted(rows.items())))
    for name in SETS:
        print(summary(name, [row for row in rows.values() if row["set"] == name]))
    print(summary("both", list(rows.values())))


if __name__ == "__main__":
    main()
