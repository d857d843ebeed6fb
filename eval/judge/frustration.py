"""How often frustration is reported in conversations that nobody labelled for it. Read the messages that it prints.

python eval/judge/frustration.py DATA
"""

import json
import sys
from pathlib import Path

from burnish.core.session import Session
from burnish.logs.sources import read_sessions
from burnish.scoring.frustration import frustration


def mtrag(data):
    """People wrote these, and edited each answer until it was good."""
    tasks = json.loads((data / "mtrag_human/reference_subset_with_human_evaluations.json").read_bytes())["tasks"]
    longest = {task["task_id"].partition("<::>")[0]: task for task in sorted(tasks, key=lambda t: len(t["input"]))}
    for name, task in longest.items():
        texts = [message["text"] for message in task["input"] + task["targets"][:1]]
        turns = [{"user": user, "answer": answer} for user, answer in zip(texts[::2], texts[1::2], strict=True)]
        yield Session(session_id=name, turns=turns)


def main(data):
    tau = [data / "tau_airline/gpt-4o-airline.json", data / "tau_retail_agentrx/trajectories.json"]
    for name, sessions in (("mtrag", list(mtrag(data))), ("tau-bench", read_sessions(list(map(str, tau))).sessions)):
        flagged = [(session, found) for session in sessions if (found := frustration(session))]
        replies = sum(len(session.turns) - 1 for session in sessions)
        print(f"{name}: {len(flagged)} of {len(sessions)} sessions, with {replies} replies to an answer")
        for session, found in flagged:
            print(f"  {found.signals} {session.turns[found.turn + 1].user!r}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
