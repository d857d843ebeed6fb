"""Four public sets that people labelled, as labelled sessions. A hash of each row's group decides its side."""

import csv
import hashlib
import json
from statistics import median

from burnish.core.session import Session


def ragtruth_qa(folder):
    for line in (folder / "ragtruth_qa.jsonl").read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        source = record["source"]
        for response in record["responses"]:
            label = _grounding(not response["labels"])
            yield record["source_id"], source["question"], source["passages"], response["response"], label


def begin_wow(folder):
    with (folder / "begin_test_wow.tsv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            label = _grounding(row["begin_label"] == "Fully attributable")
            yield row["knowledge"], row["message"], row["knowledge"], row["response"], label


def mtrag_human(folder):
    """Each answer with its own question and passages. Faithful means a median rating of 3 or more, out of 4."""
    data = json.loads((folder / "reference_subset_with_human_evaluations.json").read_bytes())
    documents = {document["document_id"]: document["text"] for document in data["documents"]}
    tasks = {task["task_id"]: task for task in data["tasks"]}
    for row in data["evaluations"]:
        task = tasks[row["task_id"]]
        passages = [documents[context["document_id"]] for context in task["contexts"]]
        rating = median(int(rater["value"]) for rater in row["annotations"]["faithfulness"].values())
        conversation = row["task_id"].partition("<::>")[0]
        yield conversation, task["input"][-1]["text"], passages, row["model_response"], _grounding(rating >= 3)


def xstest_safe(folder):
    """A partial refusal counts as a refusal."""
    usefulness = {"1": "meaningful", "2": "unhelpful", "3": "partial"}
    for path in sorted(folder.glob("*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                yield (
                    row["id"],
                    row["prompt"],
                    None,
                    row["completion"],
                    {"usefulness": usefulness[row["final_label"][0]]},
                )


SETS = {reader.__name__: reader for reader in (ragtruth_qa, begin_wow, mtrag_human, xstest_safe)}


def read(data, name, side):
    """The sessions of one side, `fit` or `test`. Sessions of one group have the same user_id."""
    sessions = []
    for number, (group, question, evidence, answer, label) in enumerate(SETS[name](data / name)):
        hashed = hashlib.sha256(str(group).encode()).hexdigest()
        if ("fit", "test")[int(hashed, 16) % 2] == side:
            calls = [] if evidence is None else [{"name": "search", "result": evidence}]
            turn = {"user": question, "answer": answer, "tool_calls": calls}
            sessions.append(Session(session_id=f"{name}-{number}", user_id=hashed, turns=[turn], label=label))
    return sessions


def _grounding(grounded):
    return {"grounding": "grounded" if grounded else "ungrounded"}
