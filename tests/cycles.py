"""Running a cycle through the command line, and reading what it left."""

import json
from pathlib import Path
from unittest.mock import patch

from burnish.core.errors import ServiceError
from conftest import as_json


def from_logs(desk, conversations, **fields):
    """Each conversation is a list of turns. `fields` go into every session."""
    sessions = [{"session_id": str(number), "turns": turns, **fields} for number, turns in enumerate(conversations)]
    return as_json("cycle", "--from", desk.write("logs.jsonl", "\n".join(map(json.dumps, sessions))))["cycles"][0]


def from_traffic(desk, cases):
    """The last two are kept back, as fresh questions."""
    file = desk.write("traffic.json", cases)
    return as_json("cycle", "--traffic", file, "--traffic-count", len(cases) - 2)["cycles"][0]


def stage(result, name):
    return json.loads((Path(result["report_dir"]) / f"{name}.json").read_text())


def blamed(result):
    cures = stage(result, "diagnosis")["cures"]
    return [change["text"] for cure in cures for change in cure["changes"] if change["start"] is not None]


def live_prompt():
    return as_json("prompt", "show")["text"]


def use_script(desk, body, tools="scripted.search_kb, scripted.reset_password"):
    """The help desk, with `body` tried before its usual replies."""
    desk.use_agent(
        "import scripted\nfrom scripted import REFUSAL, call, say, helpdesk_reply\n"
        f"def reply(prompt, question, result):\n{body}\n    return helpdesk_reply(prompt, question, result)\n"
        "def create_agent(prompt):\n"
        f"    changes = dict(model=scripted.Scripted(script=reply), tools=[{tools}])\n"
        "    return scripted.create_agent(prompt).clone(update=changes)\n"
    )


def stopping_at_the_gate():
    return patch("burnish.cycle.stages.Stages._gate", side_effect=ServiceError("The model is down."))
