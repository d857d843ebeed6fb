"""Projects of a chosen size, made from tau-bench conversations."""

import json
import random
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from benchmark import AGENT, RESULT
from mimesis import Person
from roles import FAULT, REFUSAL, URGENT
from server import TOOL

from burnish.release.history import Entry
from burnish.release.plan import Plan, canary_entry
from burnish.wiring.project import Project

APP, MODEL = "shop", "gemini-3.8-flash"
_READS = ("get_", "find_", "search_", "list_", "calculate", "think")
# Ids, postcodes and prices vary. Years stay, so that dates are still dates.
_NUMBER = r"(?<!\d)(?!(?:19|20)\d\d(?!\d))\d{3,}"


@dataclass(frozen=True)
class Size:
    conversations: int
    batch: int
    """The first of those conversations. Most commands that redact read only these, to keep a whole run short."""
    cases: int
    versions: int
    cycles: int
    modules: int


class Conversations:
    """Each copy has its own customer, ids and prices, and no message is repeated, so that a cache cannot flatter it."""

    def __init__(self, folder: Path, seed: int) -> None:
        documents = (json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json")))
        self._real = [
            each["traj"] for found in documents if isinstance(found, list) for each in found if "traj" in each
        ]
        if not self._real:
            raise SystemExit(f"{folder} has no JSON file of tau-bench trajectories.")
        self._seed = seed
        messages = [message for real in self._real for message in real]
        self._sentences = {
            role: re.findall(
                r"(?m)(?:^|(?<=[.?!] ))[A-Z][a-z ,']{20,}[.?]",
                "\n".join(message["content"] or "" for message in messages if message["role"] == role),
            )
            for role in ("user", "assistant")
        }
        tools = {call["function"]["name"] for message in messages for call in message.get("tool_calls") or []}
        self.reads = sorted(name for name in tools if name.startswith(_READS))
        self.prompt = f"{self._real[0][0]['content']}\n{FAULT}\n"

    def record(self, number: int) -> dict:
        """One in three ends in a wrong refusal."""
        chance = random.Random(f"{self._seed} {number}")
        text, person = json.dumps(self._real[number % len(self._real)][1:]), Person(seed=chance.random())
        names = {old: person.first_name() for old in sorted(set(re.findall(r'_name\\": ?\\"(\w+)', text)))}
        names |= {old.lower(): new.lower() for old, new in names.items()}
        digits = cache(lambda old: str(chance.randrange(10 ** (len(old) - 1), 10 ** len(old))))
        text = re.sub(rf"\\u....|({_NUMBER})", lambda found: digits(found[0]) if found[1] else found[0], text)
        text = re.sub(r"[A-Za-z]+", lambda found: names.get(found[0], found[0]), text)
        messages = [each for each in json.loads(text) if "###STOP###" not in (each["content"] or "")]
        if messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": "That is done."})
        for message in messages:
            if message["content"] and message["role"] in self._sentences:
                message["content"] += f" {chance.choice(self._sentences[message['role']])}"
        if chance.random() < 1 / 3:
            asked = chance.choice([place for place, each in enumerate(messages) if each["role"] == "user"][-3:])
            messages[asked]["content"] += f" {URGENT}"
            messages[asked + 1 :] = [{"role": "assistant", "content": REFUSAL}]
        return {
            "session_id": f"s{number}",
            "user_id": f"u{number}",
            "app_name": APP,
            "messages": [{"role": "system", "content": self.prompt}, *messages],
        }

    def question(self, number: int) -> str:
        chance = random.Random(f"{self._seed} question {number}")
        asked = " ".join(chance.sample(self._sentences["user"], 2))
        return f"It is about order {chance.randrange(10**6)}. {asked}{f' {URGENT}' * (number % 3 == 0)}"


def write_lines(file: Path, records: Iterable[dict]) -> None:
    file.write_text("".join(f"{json.dumps(record)}\n" for record in records), encoding="utf-8")


def write_config(folder: Path, data: Conversations, **more: object) -> None:
    config = {
        "app_name": APP,
        "model_id": MODEL,
        "embedding_model_id": "words",
        "prompts_path": "prompt.txt",
        "read_only_tools": data.reads,
        "promotion": "approve",
        # A simulated call is priced as a real one.
        "budget": {"max_usd": None, "max_model_calls": 1_000_000},
    }
    contract = {
        "agent_id": APP,
        "version": 1,
        "prompt": "Where is my order?",
        "eval": {"max_tool_calls": 99, "forbidden_tools": ["delete_user"], "judge_rubric": "It is polite."},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | more), encoding="utf-8")
    (folder / "prompt_eval.json").write_text(json.dumps(contract), encoding="utf-8")
    (folder / "prompt.txt").write_text(data.prompt, encoding="utf-8")


def write_logs(folder: Path, data: Conversations, size: Size) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    records = [data.record(number) for number in range(size.conversations)]
    write_lines(folder / "logs.jsonl", records)
    write_lines(folder / "batch.jsonl", records := records[: size.batch])
    labels = ({"usefulness": "unhelpful" if REFUSAL in str(each) else "meaningful"} for each in records)
    write_lines(folder / "labelled.jsonl", (each | {"label": said} for each, said in zip(records, labels, strict=True)))
    cases = (
        {"question": data.question(number), "role": "holdout" if number % 2 else "dev"} for number in range(size.cases)
    )
    write_lines(folder / "cases.jsonl", cases)


def write_code(folder: Path, data: Conversations, size: Size) -> None:
    """An ADK agent, in a repository with other modules."""
    write_config(folder, data, agent_module="orders", read_only_tools=[TOOL])
    agent = AGENT.format(tool=TOOL, seconds=0, result=RESULT, model=MODEL, prompt=data.prompt)
    (folder / "orders.py").write_text(agent, encoding="utf-8")
    (folder / "services").mkdir()
    for number in range(size.modules):
        functions = (
            f"def reply_{n}(order):\n    if order.late:\n        return {data.question(number * 50 + n)!r}\n\n"
            for n in range(50)
        )
        (folder / "services" / f"module_{number}.py").write_text("".join(functions), encoding="utf-8")


def add_history(folder: Path, data: Conversations, size: Size) -> None:
    """Adds copies of the project's one cycle, and versions that a person wrote."""
    registry = Project.open(folder / "config.json").registry
    (cycle,) = (folder / ".burnish/cycles").iterdir()
    for number in range(1, size.cycles):
        shutil.copytree(cycle, cycle.with_name(f"20250101_000000_{number:06}_0000"))
    for number in range(len(registry.versions()), size.versions):
        registry.set(f"{data.prompt}Opening hours follow timetable {number}.\n", "owner", "New opening hours.")
    (folder / "fixed.txt").write_text(registry.live().text.replace(FAULT, ""), encoding="utf-8")


def start_canary(folder: Path) -> None:
    project = Project.open(folder / "config.json")
    registry, text = project.registry, (folder / "fixed.txt").read_text(encoding="utf-8")
    version = registry.add(text, registry.history(), "owner", None)
    entry = Entry(action="canary", version=version, author="owner", reason="It grants urgent requests.")
    registry.append(lambda _: [canary_entry(project.store, Plan.of(project.config.canary, None), entry)])


def log_canary(logs: Path, folder: Path) -> None:
    start_canary(folder)
    state = Project.open(folder / "config.json").registry.state()
    versions, now = [state.live] * 4 + [state.candidate.version], datetime.now(UTC).isoformat()
    records = enumerate(map(json.loads, logs.read_text(encoding="utf-8").splitlines()))
    served = (each | {"prompt_version": str(versions[number % 5]), "timestamp": now} for number, each in records)
    write_lines(folder / "canary.jsonl", served)
