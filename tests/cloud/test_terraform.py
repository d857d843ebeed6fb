"""The Terraform module, on a copy, with Google's provider mocked.

Its own tests are in terraform/tests. The ones here need every resource at once, or the Python side.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
from dotenv import dotenv_values

from burnish.cloud.settings import Settings
from burnish.cloud.wiring import function_name
from burnish.telemetry import events
from burnish.telemetry.process import for_function

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/terraform"
WIRING = json.loads((ROOT / "terraform/wiring.json").read_text())
AWKWARD = """it's "a" \\n $HOME `id`; # two\nlines"""

RECORDER = f"""#!{sys.executable}
import json, os, sys
with open(os.environ["RECORDED_CALLS"], "a") as calls:
    print(json.dumps({{"arguments": sys.argv[1:], "environment": dict(os.environ)}}), file=calls)
sys.exit(int(os.environ.get("RECORDER_EXIT", 0)))
"""

CALLER = """
# A mock replaces only a provider that the root declares.
terraform {
  required_providers {
    google = { source = "hashicorp/google" }
  }
}

module "burnish" {
  source   = "../terraform"
  for_each = toset(["", "sales"])

  project_id    = "mock-project"
  suffix        = each.key
  environment   = { GOOGLE_CLOUD_LOCATION = "eu" }
  agent_members = ["serviceAccount:agent@mock-project.iam.gserviceaccount.com"]
  secrets       = { CRM_TOKEN = "crm-token" }
}
"""

CALLER_TEST = """
mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456789012" }
  }
  mock_resource "google_service_account" {
    defaults = {
      email  = "anyone@mock-project.iam.gserviceaccount.com"
      member = "serviceAccount:anyone@mock-project.iam.gserviceaccount.com"
      name   = "projects/mock-project/serviceAccounts/anyone@mock-project.iam.gserviceaccount.com"
    }
  }
}
run "apply" {}
"""


class Clone:
    """What the module reads of a clone, in a path with a space. Its `uv` only records how it was called."""

    def __init__(self, folder):
        self.root = folder / "a clone"
        self.module = self.root / "terraform"
        ignored = shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars", "*.tfvars.json", "__pycache__")
        for part in ("terraform", "workflows", "agent/policy"):
            shutil.copytree(ROOT / part, self.root / part, ignore=ignored)
        self._calls = folder / "calls.jsonl"
        (folder / "uv").write_text(RECORDER)
        (folder / "uv").chmod(0o755)
        # With only a mirror to install from, Terraform asks no registry.
        mirror = f'provider_installation {{\n  filesystem_mirror {{ path = "{TOOLS}/plugins" }}\n}}\n'
        (folder / "terraformrc").write_text(mirror)
        self._environment = {
            "PATH": os.pathsep.join([str(folder), str(TOOLS / "bin"), os.defpath]),
            "HOME": str(folder),
            "TF_CLI_CONFIG_FILE": str(folder / "terraformrc"),
            "TF_CLI_ARGS": "-no-color",
            "CHECKPOINT_DISABLE": "1",
            # A provider that escapes its mock stops at this missing file, and looks no further for credentials.
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "no-credentials.json"),
            "RECORDED_CALLS": str(self._calls),
        }
        self.run("terraform", "init", "-backend=false")

    def run(self, *command, folder=None, code=0, **variables):
        result = subprocess.run(
            command, cwd=folder or self.module, env=self._environment | variables, capture_output=True, text=True
        )
        assert result.returncode == code, result.stdout[-8000:] + result.stderr[-8000:]
        return result.stdout

    def apply(self, test, folder=None, code=0, **variables):
        """Runs a test file. Returns the state after its last run, and the calls to `uv`."""
        folder = folder or self.module
        (folder / "scratch").mkdir(exist_ok=True)
        (folder / "scratch/apply.tftest.hcl").write_text(test)
        self._calls.write_text("")
        command = ["terraform", "test", "-test-directory=scratch", "-verbose", "-json"]
        lines = [json.loads(line) for line in self.run(*command, folder=folder, code=code, **variables).splitlines()]
        shutil.rmtree(folder / "scratch")
        states = [line["test_state"] for line in lines if "test_state" in line]
        return states[-1] if states else None, [json.loads(line) for line in self._calls.read_text().splitlines()]


def applies(*runs):
    """A test file that applies the module once for each set of variables."""
    text = 'mock_provider "google" {\n  source = "./tests/mocks"\n}\n'
    for number, variables in enumerate(runs):
        values = {"project_id": "mock-project", "model_location": "us", **variables}
        lines = "\n".join(f"{name} = {json.dumps(value)}" for name, value in values.items())
        text += f'run "apply_{number}" {{\nvariables {{\n{lines}\n}}\n}}\n'
    return text


def managed(module):
    own = [resource for resource in module["resources"] if resource["mode"] == "managed"]
    return own + [resource for child in module.get("child_modules", []) for resource in managed(child)]


def values_of(module, kind):
    return [resource["values"] for resource in managed(module) if resource["type"] == kind]


def settings_of(state):
    return Settings.model_validate(env_of(state))


def env_of(state):
    return dotenv_values(stream=StringIO(state["outputs"]["env"]["value"]))


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (TOOLS / "installed").exists():
        required = os.environ.get("BURNISH_REQUIRE_TOOLS") == "1"
        (pytest.fail if required else pytest.skip)("Terraform is not installed. Run: tools/terraform.sh")
    return Clone(tmp_path_factory.mktemp("terraform"))


@pytest.fixture(scope="module")
def by_default(clone):
    return clone.apply(applies({}))


@pytest.fixture(scope="module")
def two_deployments(clone):
    """The state of each of two uses as a module, by suffix."""
    caller = clone.root / "caller"
    caller.mkdir()
    (caller / "main.tf").write_text(CALLER)
    clone.run("terraform", "init", "-backend=false", folder=caller)
    state, _ = clone.apply(CALLER_TEST, folder=caller)
    return {module["address"].split('"')[1]: module for module in state["root_module"]["child_modules"]}


def test_it_is_formatted(clone):
    clone.run("terraform", "fmt", "-check", "-diff", "-recursive")


def test_it_is_valid_without_warnings(clone):
    assert json.loads(clone.run("terraform", "validate", "-json"))["diagnostics"] == []


def test_tflint_finds_nothing(clone):
    clone.run("tflint")


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("terraform/tests/*.tftest.hcl")))
def test_its_own_tests_pass(clone, name):
    assert 'mock_provider "google"' in (clone.module / "tests" / name).read_text()
    output = clone.run("terraform", "test", f"-filter=tests/{name}")
    assert re.search(r"Success! [1-9]\d* passed, 0 failed\.", output), output


def test_every_grant_is_additive_private_and_seen_by_the_access_test(two_deployments):
    access_test = (ROOT / "terraform/tests/access.tftest.hcl").read_text()
    grants = [
        resource
        for resource in managed(two_deployments[""])
        if re.search("_(iam|acl|access)", resource["type"]) and resource["type"] != "google_project_iam_custom_role"
    ]
    assert len(grants) > len(WIRING["functions"])
    for grant in grants:
        assert grant["type"].endswith("_iam_member"), grant["address"]
        assert grant["values"]["member"].startswith("serviceAccount:"), grant["address"]
        assert re.search(rf"{grant['type']}\.{grant['name']}\b", access_test), grant["address"]
    assert [dataset["access"] for dataset in values_of(two_deployments[""], "google_bigquery_dataset")] == [[]]


def test_the_dashboard_charts_metrics_that_count_what_the_functions_log(two_deployments, capsys):
    with for_function():
        events.model_request("gemini-3.5-flash", 7, 3)
        events.tool_call("search")
        events.sessions_judged(SimpleNamespace(scored=4, unscored=1, quality=0.5))
        events.gate_decided("promote", 0.5, 1)
        events.cycle_ended("promoted")
    logged = {line["event"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}
    labels_of = {}
    for metric in values_of(two_deployments["sales"], "google_logging_metric"):
        line = logged[re.search(r'jsonPayload.event = "(\w+)"', metric["filter"])[1]]
        assert set(re.findall(r"EXTRACT\(jsonPayload.(\w+)\)", json.dumps(metric))) <= set(line)
        for part in ("_sum", "_count") if metric["value_extractor"] else ("",):
            labels_of[metric["name"] + part] = set(metric["label_extractors"])
    (dashboard,) = values_of(two_deployments["sales"], "google_monitoring_dashboard")
    charted = re.findall(r"sum by \((.*?)\) \(increase\(logging_googleapis_com:user_(\w+)", dashboard["dashboard_json"])
    assert len(charted) == 9
    assert all(set(labels.split(", ")) == labels_of[name] for labels, name in charted)


def test_two_deployments_share_no_name(two_deployments):
    name_keys = {
        "google_artifact_registry_repository": "repository_id",
        "google_bigquery_dataset": "dataset_id",
        "google_bigquery_table": "table_id",
        "google_monitoring_alert_policy": "display_name",
        "google_monitoring_dashboard": "dashboard_json",
        "google_project_iam_custom_role": "role_id",
        "google_service_account": "account_id",
        "google_storage_bucket_object": "bucket",
    }
    plain, suffixed = (
        {
            (resource["type"], resource["values"][name_keys.get(resource["type"], "name")])
            for resource in managed(two_deployments[suffix])
            if not resource["type"].endswith(
                ("_iam_member", "google_project_service", "_service_agent", "terraform_data")
            )
        }
        for suffix in ("", "sales")
    )
    assert len(plain) == len(suffixed) > 2 * len(WIRING["functions"])
    assert not plain & suffixed


@pytest.mark.parametrize("suffix", ["", "sales"])
def test_the_functions_find_what_was_created(two_deployments, suffix):
    module = two_deployments[suffix]
    functions = values_of(module, "google_cloudfunctions2_function")
    environment, *others = (function["service_config"][0]["environment_variables"] for function in functions)
    assert all(other == environment for other in others)
    assert environment["GOOGLE_CLOUD_LOCATION"] == "eu"
    settings = Settings.model_validate(environment)

    def names(kind):
        return {each["name"] for each in values_of(module, kind)}

    assert names("google_cloudfunctions2_function") == {function_name(settings, key) for key in WIRING["functions"]}
    assert names("google_pubsub_topic") == set(map(settings.name, [*WIRING["topics"], "dead-letters"]))
    assert names("google_workflows_workflow") == {settings.name("improve-cycle")}
    assert names("google_cloud_scheduler_job") == {settings.name("watch-volume")}
    assert names("google_storage_bucket") == {
        settings.source_bucket,
        environment["BURNISH_STORE"].removeprefix("gs://"),
    }
    tables = {"{project}.{dataset_id}.{table_id}".format(**each) for each in values_of(module, "google_bigquery_table")}
    assert tables == {
        settings.events_table,
        settings.signals_table,
        settings.own_table("verdicts"),
        settings.own_table("cycles"),
    }


def test_a_new_project_gets_one_function_and_four_accounts_before_the_rest(clone):
    edges = re.findall(r'"([^"]+)" -> "([^"]+)"', clone.run("terraform", "graph"))

    @cache
    def before(address):
        return {found for later, earlier in edges if later == address for found in {earlier} | before(earlier)}

    first, rest = (f"module.{name}.google_cloudfunctions2_function.this" for name in ("first_function", "function"))
    assert first in before(rest) & before("google_service_account.account")
    for user in ("workflows_workflow.cycle", "service_account_iam_member.push_tokens"):
        assert "google_workload_identity_service_agent.agent" in before(f"google_{user}")
    for user in ("workflows_workflow.cycle", "pubsub_subscription.push", "pubsub_subscription.dead_letters"):
        assert "google_project_iam_member.service_agent" in before(f"google_{user}")


def test_a_destroy_removes_no_binding_of_a_service_agent_that_another_relies_on(two_deployments):
    grants = [
        (grant["role"], condition["title"], condition["expression"])
        for module in two_deployments.values()
        for grant in values_of(module, "google_project_iam_member")
        for condition in grant["condition"]
        if "@gcp-sa-" in grant["member"]
    ]
    assert len(set(grants)) == 4
    assert {expression for *_, expression in grants} == {WIRING["always"]}


def test_no_new_account_takes_the_id_of_one_that_an_upgrade_deletes():
    retired = "watch evaluate judge extract start open teacher optimizer abandon measure scheduler push"
    assert not {f"burnish-{name}" for name in retired.split()} & {
        each["account"] for each in WIRING["functions"].values()
    }


def test_the_defaults_are_those_of_the_code(by_default):
    state, _ = by_default
    expected = Settings(
        project_id="mock-project",
        dataset_location="us-central1",
        source_bucket="mock-project-burnish-source",
        signals_table="mock-project.agent_logs.burnish_signals",
    )
    assert settings_of(state) == expected
    aliases = {field.alias for field in Settings.model_fields.values()}
    not_set = {"BURNISH_STEP_SECONDS", "BURNISH_CLAIM_SECONDS"}
    assert set(env_of(state)) == (aliases - not_set) | {
        "BURNISH_STORE",
        "BURNISH_PROMPT_STORAGE",
        "BURNISH_MODEL_LOCATION",
        "GOOGLE_CLOUD_LOCATION",
    }


def test_variables_reach_the_settings_and_the_prompt_step_unchanged(clone):
    config = clone.root / "it's $(mine); config.json"
    config.write_text("{}")
    settings = {
        "region": "europe-west4",
        "dataset_id": "logs",
        "dataset_location": "EU",
        "table_id": "events",
        "suffix": "sales",
        "min_sessions": 500,
        "cooldown_minutes": 0,
        "settle_minutes": 2.5,
        "lookback_hours": 48,
        "max_bytes_billed": 2**44,
    }
    others = {
        "agent_config": f"../{config.name}",
        "burnish_command": ["uv", "tool", "run", "my burnish"],
        "vertex_prompt_id": "42",
        "environment": {"GREETING": AWKWARD},
    }
    state, (call,) = clone.apply(applies(settings | others))
    assert settings_of(state).model_dump(include=set(settings)) == settings
    assert (env_of(state)["GREETING"], env_of(state)["VERTEX_PROMPT_ID"]) == (AWKWARD, "42")
    assert call["arguments"] == ["tool", "run", "my burnish", "prompt", "sync", "--agent-config", str(config)]
    assert env_of(state).items() <= call["environment"].items()


def test_the_prompt_step_runs_in_the_clone_by_default(clone, by_default):
    _, (call,) = by_default
    config = str(clone.root / "agent/policy/config.json")
    sync = ["burnish", "prompt", "sync", "--agent-config", config]
    assert call["arguments"] == ["run", "--project", str(clone.root), *sync]


def test_the_prompt_step_runs_again_only_when_the_prompt_moves(clone):
    _, calls = clone.apply(applies({"prompt_storage": "python_file"}, {}, {"min_sessions": 5}))
    assert [call["environment"]["BURNISH_PROMPT_STORAGE"] for call in calls] == ["python_file", "vertex"]


def test_a_failed_prompt_step_fails_the_apply(clone):
    _, calls = clone.apply(applies({}), code=1, RECORDER_EXIT="3")
    assert len(calls) == 1


def test_the_real_prompt_step_seeds_the_store_once(clone, anonymous, gcs_emulator):
    from google.cloud import storage

    os.environ.update(gcs_emulator)
    store = storage.Client("mock-project").create_bucket("mock-project-burnish-store")
    variables = {
        "burnish_command": [str(Path(sys.executable).with_name("burnish"))],
        "prompt_storage": "python_file",
        "environment": gcs_emulator,
    }
    generations = []
    for _ in range(2):
        clone.apply(applies(variables))
        generations.append({blob.name: blob.generation for blob in store.list_blobs()})
    assert generations[0] == generations[1]
    first = json.loads(store.blob("prompts/versions/000001.json").download_as_bytes())
    assert first["text"] == (ROOT / "agent/policy/prompt.txt").read_text()


def test_the_placeholder_says_to_deploy(clone, by_default, tmp_path):
    state, _ = by_default
    (placeholder,) = values_of(state["root_module"], "google_storage_bucket_object")
    with zipfile.ZipFile(clone.module / placeholder["source"]) as archive:
        archive.extractall(tmp_path)
    assert "functions-framework" in (tmp_path / "requirements.txt").read_text()
    functions = values_of(state["root_module"], "google_cloudfunctions2_function")
    # In a process of its own, because functions-framework replaces the module named main and the logging set-up.
    serve = (
        "import sys, functions_framework\n"
        "for target in sys.argv[1:]:\n"
        "    reply = functions_framework.create_app(target, 'main.py').test_client().post('/', json={})\n"
        "    print(reply.status_code, reply.json['error'])"
    )
    entry_points = [function["build_config"][0]["entry_point"] for function in functions]
    replies = clone.run(sys.executable, "-c", serve, *entry_points, folder=tmp_path).splitlines()
    assert replies == ["503 Burnish is not deployed yet: run make deploy."] * len(WIRING["functions"])


def test_every_variable_and_output_is_documented():
    page = (ROOT / "docs/cloud-reference.md").read_text()
    source = (ROOT / "terraform/variables.tf").read_text() + (ROOT / "terraform/outputs.tf").read_text()
    names = re.findall(r'^(?:variable|output) "(\w+)"', source, re.MULTILINE)
    assert names
    assert [name for name in names if not re.search(rf"(?m)^\|.*`{name}`", page)] == []
