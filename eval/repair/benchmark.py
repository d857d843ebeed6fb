"""The repair benchmark: can a method find and repair a planted fault, and at what cost?

    benchmark.py logs|explain|burnish|rewrite|gepa [TASK or GROUP ...]
    benchmark.py test TASK METHOD     # first, sound, burnish, finalist, rewrite or gepa
    benchmark.py untested [TASK or GROUP ...]
    benchmark.py table
    benchmark.py all [TASK or GROUP ...]    # every step that has no row yet, and then the table

The model is `openai/relay`: whatever answers at OPENAI_BASE_URL. Steps may run side by side. One that stopped goes on
when it is run again, and one that had finished replaces its row.

Each task has 72 logged conversations and 30 test cases, or 100 and 60 with a fair prompt. Half of the logs are for
development, and no method sees a test case, though the logs and the test share their templates. Equal requests got
equal replies, so each row is one run, and another recording can differ.

- burnish is `burnish cycle --from LOGS`, with trust_logs, no model judge and gate_repeats 1.
- rewrite gives the writer the prompt and every development failure, whole, and takes its reply untested.
- gepa is the stock library with the same writer. It has 15 runs for each validation case, and stops at a perfect score.

"Calls" are the agent's and the writer's in the search. "Characters" counts the words removed and added, without spaces.
All three methods reach 100% on seven of their eight tasks, so the tasks do not rank them by accuracy.

rooms-2 lacks a rule to ask for confirmation. The model asked anyway in every log, but not on the test cases. team-2
failed when first run, and led to the rule that a step after a transfer makes that transfer again. On shop-1 and
expenses the candidate waits for a person, because its writer inferred a figure.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from rows import METHODS, Rows, source_commit, subject_of
from tables import tables
from tasks import GROUPS, HERE, TASKS

from burnish.core.errors import BurnishError, InputError

_STEPS = ("logs", "explain", *METHODS)
_PROMPTS = ("first", "sound", *METHODS)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=[*_STEPS, "test", "untested", "table", "all"])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "burnish-repair")
    parser.add_argument("--data", type=Path, default=Path("data/banking77"), help="The folder of banking77.")
    parser.add_argument("--rows", type=Path, default=HERE / "rows.jsonl")
    options = parser.parse_intermixed_args(arguments)
    rows = Rows(options.rows)
    if options.step == "untested":
        for task, method in untested(rows, _chosen(options.names)):
            print(task.name, method)
    elif options.step != "table":
        _run(options, rows)
    if options.step in ("table", "all"):
        print(tables(rows))


def untested(rows, tasks):
    """One pair for each distinct prompt."""
    pairs = {}
    for task in tasks:
        for method in _PROMPTS:
            if (final := rows.final(task, method)) and not rows.passes(task, method):
                pairs.setdefault(subject_of(*final), (task, method))
    return list(pairs.values())


def _run(options, rows):
    # It loads ADK, which is slow.
    from steps import Steps

    steps, names = Steps(options.work.resolve(), options.data, rows, source_commit()), options.names
    if options.step == "test":
        if len(names) != 2 or names[0] not in TASKS or names[1] not in (*_PROMPTS, "finalist"):
            raise InputError(f"test takes a task, and one of: {', '.join(_PROMPTS)}, finalist.")
        steps.test(TASKS[names[0]], names[1])
        return
    for task in _chosen(names):
        wanted = [step for step in _STEPS if task.compared or task.name in names or step not in ("rewrite", "gepa")]
        for step in wanted:
            is_due = options.step == "all" and not rows.get(step, task.name)
            # Another machine may have made the row of the logs.
            lacks_logs = options.step == "all" and step == "logs" and not all(rows.get(s, task.name) for s in wanted)
            if step == options.step or is_due or lacks_logs:
                getattr(steps, step)(task)
                print(f"{task.name}: {step} is done.", file=sys.stderr)
    if options.step == "all":
        for task, method in untested(rows, _chosen(names)):
            steps.test(task, method)


def _chosen(names):
    if unknown := [name for name in names if name not in (*TASKS, *GROUPS)]:
        raise InputError(f"{unknown[0]} is no task or group. They are: {', '.join([*TASKS, *GROUPS])}.")
    return [task for task in TASKS.values() if not names or task.name in names or task.group in names]


if __name__ == "__main__":
    try:
        main()
    except BurnishError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
