"""Lists what the redactor replaces in public text, to count its false hits, and times it.

Usage: python eval/privacy/replacements.py DATA_FOLDER

The word lists load in 0.5 s and 65 MB. 80 tau-bench conversations take 2.4 s of CPU, and the process peaks at 116 MB.
These distinct values were replaced:

    tau-bench airline, 136 records: 56 words of names, 69 birth dates, 57 parts of addresses, 24 emails
    tau-bench retail, 59 records: 41 words of names, 138 parts of addresses, 33 emails
    RAGTruth QA, 83 records: 40 words of names (mostly public figures', and some false), 3 phone numbers, 1 address
"""

import csv
import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from burnish.core.session import Session, Turn
from burnish.privacy import Redactor
from burnish.privacy.redactor import private_values

HOSTILE = (
    *("e", "7", "1 ", "a@", "eyJ", "password:", "-----BEGIN PRIVATE KEY-----", "DE12 ", "01 23 45 67 8 "),
    *("Maria ", "Aa-", "12 Elm Street, ", "1 Aa ", "born ", "my password is ", "my name is ", "我叫王小明", "市"),
)


def read(folder: Path) -> dict[str, list[Any]]:
    def text(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8")

    banking = text("banking77/train.csv").splitlines()[1:] + text("banking77/test.csv").splitlines()[1:]
    return {
        "tau-bench airline": json.loads(text("tau_airline/gpt-4o-airline.json")),
        "tau-bench retail": json.loads(text("tau_retail_agentrx/trajectories.json")),
        "RAGTruth QA": [json.loads(line) for line in text("ragtruth_qa/ragtruth_qa.jsonl").splitlines()],
        "BANKING77": [row[0] for row in csv.reader(banking) if row],
    }


def seconds_to_redact(records: list[Any]) -> float:
    redactor, started = Redactor(b"benchmark"), time.process_time()
    for record in records:
        redactor.value(record)
    return time.process_time() - started


def conversation(turns: int) -> Session:
    """Each turn brings another address, so what is known grows with the session."""
    said = (f"Send order {turns}-{n} to Maria Kowalski, {n + 1} Elm Street, {n}@example.com" for n in range(turns))
    return Session(session_id="long", turns=[Turn(user=text, answer=f"Done: {text}") for text in said])


def main(folder: Path) -> None:
    seconds_to_redact(["The first long word loads_the_patterns_of_secrets, and 1 Elm Road the lists."])
    for name, records in read(folder).items():
        megabytes, seconds = len(json.dumps(records)) / 1e6, seconds_to_redact(records)
        found = private_values(records)
        kinds = dict(Counter(detail.kind for detail in found.values()))
        print(f"{name}: {len(records)} records, {megabytes:.1f} MB, {seconds:.1f} s, distinct values {kinds}")
        for value, detail in found.items():
            print(f"  {detail.kind} {value}")
    for unit in HOSTILE:
        small, large = (seconds_to_redact([unit * (size // len(unit))]) for size in (20_000, 200_000))
        print(f"{unit!r} repeated: 20 kB in {small:.2f} s, 200 kB in {large:.2f} s")
    short, long = (seconds_to_redact([conversation(turns)]) for turns in (300, 3000))
    print(f"One session: 300 turns in {short:.2f} s, 3,000 in {long:.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
