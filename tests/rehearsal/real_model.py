"""The plain scenario with the policy example and the real local model. Only `make rehearse-real` collects this file.

It asks 60 questions of the example's pool, runs a cycle, approves its canary, and asks 24 more. The store, the tables
and the logs are copied to REHEARSAL_REPORT, or else to reports/rehearsal_<time>/. DEMO_MODEL_ID names another local
model, HF_HOME or BURNISH_MODEL_CACHE says where it is kept, and BURNISH_CALL_CACHE keeps its replies for the next run.
"""

import json
import os
import time
from itertools import pairwise

import pytest
from cloud.emulators import ROOT
from huggingface_hub import constants

from burnish.agents.traffic import shuffled
from burnish.cases.files import read_questions
from burnish.cli.scaffold.examples import copy_example
from burnish.core.config import load_config
from burnish.local.download import obtain_gguf
from burnish.local.entailment import load_encoder
from burnish.models.names import LOCAL_PREFIX
from burnish.models.resolve import DEFAULT_LOCAL_MODEL
from rehearsal.cloud_project import Scenario
from rehearsal.outcome import (
    assert_clean,
    assert_measured,
    assert_one_candidate,
    assert_released,
    keep_records,
    serve_the_release,
)

_FOLDERS = ("BURNISH_CALL_CACHE", "BURNISH_MODEL_CACHE")


@pytest.mark.downloads
def test_the_policy_agent_improves(deploy, builder, request, tmp_path, tmp_path_factory):
    # A copy, because an approval rewrites the prompt's file.
    config_path = copy_example("policy", tmp_path_factory.mktemp("agent"))
    config, model = load_config(config_path), os.environ.get("DEMO_MODEL_ID") or DEFAULT_LOCAL_MODEL
    questions = [case.question for case in shuffled(read_questions(config.traffic_pool))]
    before, after = questions[: config.traffic_count], questions[config.traffic_count :][: config.measure_count]
    started = time.monotonic()

    def say(text):
        print(f"{(time.monotonic() - started) / 60:5.1f} min  {text}", flush=True)

    # Here, because the rehearsed processes reach nothing but loopback.
    obtain_gguf(model.removeprefix(LOCAL_PREFIX), config_path.parent)
    load_encoder()
    environment = {"DEMO_MODEL_ID": model, "HF_HOME": constants.HF_HOME, "HF_HUB_OFFLINE": "1"}
    environment |= {name: str(ROOT / os.environ[name]) for name in _FOLDERS if os.environ.get(name)}
    scenario = Scenario("real", len(before), environment, speed=1, patience=3 * 3600)
    cloud = deploy(scenario, builder.build(config_path, DEMO_MODEL_ID=model))
    request.addfinalizer(lambda: keep_records(cloud, tmp_path))

    say(f"The agent answers {len(before)} questions with {model}. The logs are in {tmp_path}")
    cloud.ask(before)
    say(message := cloud.tick())
    assert message.startswith("Started cycle")
    # Each function has one instance that takes one request at a time, so the model never has two users.
    steps = ["judge-batch", "teacher", "optimizer", "gate", "release"]
    for done, following in pairwise(steps):
        step = cloud.steps[following]
        cloud.wait_until(f"{done} is done", lambda step=step: step.events("request") or _has_ended(cloud))
        assert step.events("request"), cloud.story()
        say(f"{done} is done.")
        # Each holds its own copy of the model in memory.
        if (idle := cloud.steps[done].function) is not step.function:
            idle.server.kill()
            idle.start()
    cloud.settle()
    say(json.dumps({"results": cloud.workflows.results, "errors": cloud.workflows.errors}, indent=2))
    cycle_id = assert_one_candidate(cloud, "canary")
    # The example has too few questions to fill a canary.
    cloud.approve()
    cloud.tick()
    cloud.settle()
    assert_released(cloud, cycle_id, ["canary", "approve"])

    serve_the_release(cloud, after)
    say(cloud.tick())
    cloud.settle()
    assert_measured(cloud, cycle_id, len(after))
    assert_clean(cloud)
    say("Measured.")


def _has_ended(cloud):
    assert cloud.resources.dead_letters() == [], cloud.story()
    return cloud.workflows.executions and cloud.workflows.are_over
