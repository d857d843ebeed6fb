"""A cycle for the desk example with the model at OPENAI_BASE_URL. Only `make rehearse-large` collects this file.

DEMO_MODEL_ID, such as openai/NAME, plays the desk in 40 conversations of two turns. It is also the judge, the teacher
and the writer. The guests' feedback is made up. Their messages come from eight templates, so held-out ones resemble
the rest.
"""

import json
import os
import shutil
from itertools import product

import pytest
from cloud.emulators import ROOT

from rehearsal.cloud_project import Scenario
from rehearsal.outcome import assert_clean, assert_released, keep_records, writes_run

# Read now, since each test starts with no model settings.
_MODEL = {name: os.environ.get(name) for name in ("DEMO_MODEL_ID", "OPENAI_BASE_URL", "OPENAI_API_KEY")}
_SERVING = """

def create_app() -> App:
    from burnish.cloud.event_log import logging_plugins

    return App(name="desk", root_agent=root_agent, plugins=[served.plugin, *logging_plugins()])
"""
# Each guest finds the bookings as they were.
_LOUD_WRITES = """

def _changed(booking_id: str, **changes: str) -> dict[str, Any]:
    print("A WRITE RAN", flush=True)
    return _missing(booking_id) or BOOKINGS[booking_id] | changes
"""
_REQUESTS = [
    "Cancel my {} booking, please.",
    "My plans have changed, so I have to call off the stay in {}.",
    "I won't be coming to {} after all. Could you cancel it?",
    "Please drop my reservation in {}. Work has got in the way.",
    "Hello. The wedding in {} is off, so please cancel the hotel.",
    "I need to cancel {}.",
    "Could you move my {} stay to 12 September 2028?",
    "I'd like to arrive in {} on 3 October 2028 instead.",
]
_CONVERSATIONS = [
    [request.format(city), "Yes, that's right."]
    for request, city in product(_REQUESTS, ["Bath", "York", "Leeds", "Cardiff", "Bristol"])
]


def desk_on(model, folder):
    shutil.copytree(ROOT / "agent/desk", folder, ignore=shutil.ignore_patterns(".*", "reports"), dirs_exist_ok=True)
    for name, addition in [("agent.py", _SERVING), ("tools.py", _LOUD_WRITES)]:
        (folder / name).write_text((folder / name).read_text() + addition)
    settings = {"model_id": model, "embedding_model_id": "words", "outcome_signal": "feedback", "sandbox": None}
    settings |= {"gate_repeats": 1, "concurrency": 48, "limits": {"latency_ms": 3_600_000}}
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return config


def test_the_desk_improves(deploy, builder, request, tmp_path, tmp_path_factory):
    if not all(_MODEL.values()):
        pytest.fail(f"Set {', '.join(_MODEL)}. The server must be on 127.0.0.1.")
    config = desk_on(_MODEL["DEMO_MODEL_ID"], tmp_path_factory.mktemp("agent"))
    scenario = Scenario("large", len(_CONVERSATIONS), _MODEL, {"judge": 3}, speed=1, patience=3 * 3600)
    cloud = deploy(scenario, builder.build(config))
    request.addfinalizer(lambda: keep_records(cloud, tmp_path))

    answers = cloud.ask(_CONVERSATIONS, at_once=len(_CONVERSATIONS))
    # Made-up feedback: every other guest whose booking was cancelled with no question complains.
    cloud.give_feedback([each for each in answers[::2] if "cancel_booking" in each["calls"][0]], "thumbs_down")
    in_production = writes_run(cloud)
    (tmp_path / "estimate.json").write_text(cloud.dry_run())
    assert cloud.tick().startswith("Started cycle")
    cloud.settle()
    print(json.dumps({"results": cloud.workflows.results, "errors": cloud.workflows.errors}, indent=2))
    print(cloud.status())

    (result,) = cloud.workflows.results
    assert writes_run(cloud) == in_production != {}
    assert result["outcome"] in ("canary", "awaiting_approval")
    cloud.approve()
    cloud.tick()
    cloud.settle()
    first = "canary" if result["outcome"] == "canary" else "hold"
    assert_released(cloud, result["cycle_id"], [first, "approve"])
    assert_clean(cloud)
