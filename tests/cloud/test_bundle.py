import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

import burnish as package
from burnish.cloud import bundle, bundle_contents
from burnish.core.files import shipped
from cloud.wheelhouse import NEWER, Wheelhouse
from conftest import as_json, error_of

EXAMPLE = shipped("agent/policy/config.json")
CONFIG = Path("shop/config.json")
BUNDLE = ("bundle", "out", "--agent-config", CONFIG)
KEY = "-----BEGIN " + "PRIVATE KEY-----\nMIIEvQIBADANBgkq\n"


def write(files, folder="shop"):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def configure(**changes):
    write({"config.json": {"app_name": "shop", "agent_module": "agent"} | changes})


@pytest.fixture
def index(isolated, tmp_path_factory):
    """And a small agent in `shop/`."""
    os.environ.pop("DEMO_MODEL_ID", None)
    configure()
    write({"agent.py": "root_agent = None"})
    return Wheelhouse(tmp_path_factory.mktemp("index"))


def bundled():
    """The agent's files, besides the two that it always has."""
    as_json(*BUNDLE)
    files = {path.relative_to("out/project").as_posix() for path in Path("out/project").rglob("*") if path.is_file()}
    assert files >= {"agent.py", "config.json"}
    return files - {"agent.py", "config.json"}


def pins(*options):
    as_json(*BUNDLE, *options)
    lines = Path("out/requirements.txt").read_text().splitlines()
    assert all(re.fullmatch(r"[a-z0-9-]+==[\w.!]+", line) for line in lines)
    return dict(line.split("==") for line in lines)


def test_the_example_runs_from_its_bundle_alone(index):
    as_json("bundle", "out", "--agent-config", EXAMPLE)
    script = (
        "import burnish, main, pathlib; from burnish.wiring.project import Project;"
        "project = Project.open(pathlib.Path('project/config.json'));"
        "print(burnish.__file__, project.config.eval_cases_path, project.config.traffic_pool, sep='\\n');"
        "assert project.golden.cases() and project.runner.build('Help.').name == 'policy_assistant'"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd="out", capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    paths = [Path(line).resolve() for line in run.stdout.splitlines()]
    assert len(paths) == 3
    assert all(path.is_file() and path.is_relative_to(Path("out").resolve()) for path in paths)


def test_a_wheel_gives_the_same_bundle_as_a_clone(index):
    shutil.copytree(Path(package.__file__).parent, "site/burnish")
    for folder in ("functions", "agent", "eval/policy"):
        shutil.copytree(shipped(folder), f"site/burnish/shipped/{folder}")
    write({"terraform/wiring.json": shipped("terraform/wiring.json").read_text()}, "site/burnish/shipped")
    command = [sys.executable, "-m", "burnish", "bundle", "../wheel", "--agent-config"]
    subprocess.run([*command, "burnish/shipped/agent/policy/config.json"], cwd="site", check=True)
    files = as_json("bundle", "clone", "--agent-config", EXAMPLE)["files"]
    assert json.loads(Path("wheel/.burnish-bundle.json").read_text())["files"] == files
    assert [name for name in files if Path("wheel", name).read_bytes() != Path("clone", name).read_bytes()] == []


def test_secrets_and_local_state_stay_behind(index):
    configure(store="records")
    secrets = [".env", "prod.env", "sub/.env.local", "tls.pem", "id_rsa", "credentials.json", "client_secret_1.json"]
    state = [".git/config", "records/a.json", "reports/1/a.json", "infra/terraform.tfstate.backup", "a.tfvars"]
    write(dict.fromkeys([*secrets, *state, "env/pyvenv.cfg", "env/lib/a.py", "__pycache__/a.pyc", "uv.lock"], "x"))
    write({"shop-1a2b.json": {"type": "service_account"}, "notes.txt": KEY, "other.json": {"private_key": KEY}})
    kept = ["tools/reports/__init__.py", "secrets.py", "data/tokenizer.json", "data/faq.txt"]
    write(dict.fromkeys(kept, "x"))
    os.mkfifo("shop/pipe")
    assert bundled() == set(kept)


def test_a_key_in_code_is_an_error_not_a_missing_module(index):
    write({"tools.py": f"KEY = {KEY!r}"})
    assert "tools.py holds a key" in error_of(*BUNDLE)


def test_ignore_files_apply_from_the_repository_down(index):
    write({".git/HEAD": "", ".gitignore": "*.log\nshop/dump/\nshop/\n"}, ".")
    write({".gitignore": "*.csv\n", "data/.gitignore": "!rates.csv\n", ".dockerignore": "docs/"})
    write({".gcloudignore": "#!include:.dockerignore\ntests/\n!a.csv\n"})
    write(dict.fromkeys(["a.log", "dump/a", "a.csv", "data/b.csv", "data/rates.csv", "tests/a.py", "docs/a"], "x"))
    write({"agent.py": "tables = HERE.rglob('*.csv')"})
    assert bundled() == {"data/rates.csv"}


def test_files_that_the_config_names_are_always_included(index, tmp_path):
    write({"a/data.json": [{"question": "Why?"}], "b/data.json": [{"question": "How?"}]}, ".")
    write({".gitignore": "*.txt", "prompt.txt": "Help."})
    paths = {"prompts_path": str(tmp_path / "shop/prompt.txt"), "eval_cases_path": "../a/data.json"}
    configure(**paths, traffic_pool="../b/data.json", store=str(tmp_path / "store"), max_attempts=2)
    assert len(bundled()) == 3
    text = Path("out/project/config.json").read_text()
    config = json.loads(text)
    held = [Path("out/project", config[key]).read_text() for key in [*paths, "traffic_pool"]]
    assert held == ["Help.", '[{"question": "Why?"}]', '[{"question": "How?"}]']
    assert (config["max_attempts"], ".." in text, str(tmp_path) in text) == (2, False, False)

    configure(eval_cases_path="gone.json")
    assert "gone.json: no such file" in error_of(*BUNDLE)


def test_a_config_with_another_name_is_the_one_that_ships(index):
    write({"prod.json": {"app_name": "prod", "agent_module": "agent"}})
    as_json("bundle", "out", "--agent-config", "shop/prod.json")
    assert json.loads(Path("out/project/config.json").read_text())["app_name"] == "prod"


def test_links_within_the_folder_become_copies(index):
    write({"v2/faq.txt": "new", "v2/.env": "secret"})
    Path("shop/current").symlink_to("v2")
    Path("shop/faq.txt").symlink_to("v2/faq.txt")
    assert bundled() == {"v2/faq.txt", "current/faq.txt", "faq.txt"}
    assert Path("out/project/current/faq.txt").read_text() == "new"


@pytest.mark.parametrize(
    ("target", "cause"),
    [("../private.txt", "outside the agent's folder"), ("..", "outside"), (".env", "left out"), ("link", "missing")],
)
def test_other_links_are_refused_until_they_are_ignored(index, target, cause):
    write({"../private.txt": "x", ".env": "x"})
    Path("shop/link").symlink_to(target)
    assert cause in error_of(*BUNDLE)
    assert not Path("out").exists()
    write({".gcloudignore": "link"})
    assert bundled() == set()


def test_the_agent_module_must_be_in_the_bundle(index):
    write({".gitignore": "agent.py"})
    assert "agent.py is left out" in error_of(*BUNDLE)
    configure(agent_module="pytest")
    assert "'pytest' would not be in the bundle" in error_of(*BUNDLE)
    index.add("pytest", metadata.version("pytest"))
    write({"requirements.txt": "pytest"})
    assert "pytest" in pins()


def test_the_size_limit_names_the_largest_file_and_comes_before_the_search(index):
    with Path("shop/weights.bin").open("wb") as file:
        # A search of the whole file would leave it out for this key. Burnish's own files fill the rest.
        file.seek(bundle_contents.MAX_BYTES - 2**16)
        file.write(KEY.encode())
    assert re.search(r"over the limit of 100 MB.*weights\.bin", error_of(*BUNDLE))


def test_a_large_log_does_not_count_towards_the_limit(index):
    write({"monday.jsonl": '{"user": "Hi", "assistant": "Hello."}\n', "rows.csv": "a,b\n"})
    for name in ("monday.jsonl", "rows.csv"):
        os.truncate(f"shop/{name}", 2 * bundle_contents.MAX_BYTES)
    assert bundled() == set()


def test_only_its_own_earlier_output_is_replaced(index):
    write({"old.py": "x"})
    assert bundled() == {"old.py"}
    Path("shop/old.py").unlink()
    write({"burnish/__pycache__/a.pyc": "x"}, "out")
    assert bundled() == set()

    write({"project/mine.txt": "work"}, "out")
    assert "mine.txt is not part of the earlier bundle" in error_of(*BUNDLE)
    for taken in ("shop", "shop/agent.py", "."):
        assert "is not an earlier bundle" in error_of("bundle", taken, "--agent-config", CONFIG)
    assert Path("out/project/mine.txt").read_text() == "work"
    assert Path("shop/agent.py").exists()


def test_a_bundle_inside_the_agents_folder_does_not_bundle_itself(index):
    first, second = (as_json("bundle", "shop/build", "--agent-config", CONFIG) for _ in range(2))
    assert first["files"] == second["files"]


def test_the_zip_depends_only_on_content(index):
    write({"run.sh": "true"})
    Path("shop/run.sh").chmod(0o700)
    first = bundle.build(CONFIG, "3.13").zipped()
    shutil.copytree("shop", "moved", copy_function=shutil.copy)
    os.utime("moved/agent.py", (1e9, 1e9))
    Path("moved/agent.py").chmod(0o600)
    assert bundle.build(Path("moved/config.json"), "3.13").zipped() == first
    entries = {entry.filename: entry for entry in zipfile.ZipFile(io.BytesIO(first)).infolist()}
    assert {entry.date_time for entry in entries.values()} == {(1980, 1, 1, 0, 0, 0)}
    assert entries["project/run.sh"].external_attr >> 16 & 0o777 == 0o755
    write({"agent.py": "root_agent = 1"})
    assert bundle.build(CONFIG, "3.13").zipped() != first


def test_pins_are_the_installed_versions_of_what_the_functions_need(index):
    pinned = pins()
    assert pinned.keys() >= {"functions-framework", "google-adk", "google-cloud-storage"}
    assert pinned == {name: metadata.version(name) for name in pinned}
    assert pinned.keys().isdisjoint({"burnish", "litellm", "xllamacpp", "uv", "google-cloud-functions"})


@pytest.mark.parametrize(
    ("change", "added"),
    [
        (lambda: configure(judge_model_id="openai/gpt-5"), {"litellm"}),
        (lambda: configure(model_id="projects/p/locations/l/endpoints/1"), set()),
        (lambda: os.environ.update(DEMO_MODEL_ID="local/org/model"), {"xllamacpp"}),
        (lambda: write({"requirements.txt": "Burnish[local,deploy]>=0.1"}), {"xllamacpp"}),
        (lambda: write({"requirements.txt": "burnish[litellm] @ file:///home/me/burnish"}), {"litellm"}),
    ],
)
def test_models_decide_the_extras(index, change, added):
    change()
    assert pins().keys() & {"litellm", "xllamacpp", "uv", "burnish"} == added


def test_the_agents_requirements_are_pinned_for_the_functions_platform(index):
    index.add("crm", "1.0", "crm-core", "burnish")
    for name in ("crm-core", "burnish", "windows-only", "new-python"):
        index.add(name, "2.0")
    index.settings.write_text(index.settings.read_text() + "[pip]\nemit-find-links = true\ngenerate-hashes = true\n")
    more = "windows-only; sys_platform == 'win32'\nnew-python; python_version >= '3.13'\n-r ../requirements.txt"
    write({"requirements.txt": "# Tools\ncrm==1.0 \\\n  --hash=sha256:00\n-r more/a.txt\n", "more/a.txt": more})
    ours = {"crm", "crm-core", "burnish", "windows-only", "new-python"}
    assert pins("--python-version", "3.13").keys() & ours == {"crm", "crm-core", "new-python"}
    assert pins("--python-version", "3.12").keys() & ours == {"crm", "crm-core"}


def test_pyproject_dependencies_are_read(index):
    index.add("crm", "1.0")
    write(
        {"pyproject.toml": "[project]\ndependencies = ['crm', 'burnish']\n[tool.uv.sources]\nburnish = {path = '..'}"}
    )
    assert pins()["crm"] == "1.0"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requirements.txt", "rich\n--index-url https://me:hunter2@index.test/simple", "line 2"),
        ("requirements.txt", "crm @ git+https://hunter2@git.test/crm", "a path or a URL"),
        ("requirements.txt", "-e ../crm", "line 1"),
        ("requirements.txt", "-r gone.txt", "gone.txt"),
        ("requirements.txt", f"rich=={NEWER}", "with the versions installed here"),
        ("requirements.txt", "nowhere", "nowhere"),
        ("pyproject.toml", "[project", "not a valid pyproject.toml"),
        ("pyproject.toml", "[tool.poetry.dependencies]\ncrm = '1'", "project.dependencies"),
        ("pyproject.toml", "project.dependencies = ['crm']\ntool.uv.sources.crm = {path = '..'}", "sources has crm"),
    ],
)
def test_requirements_that_cannot_ship_are_refused(index, name, text, cause):
    write({name: text})
    message = error_of(*BUNDLE)
    assert cause in message
    assert "hunter2" not in message


def test_a_package_installed_from_source_is_not_swapped_for_its_namesake(index):
    index.add("crm", "1.0")
    origin = {"url": "file:///home/me/crm", "dir_info": {"editable": True}}
    write({"METADATA": "Name: crm\nVersion: 1.0\n", "direct_url.json": origin}, "site/crm-1.0.dist-info")
    sys.path.append(str(Path("site").resolve()))
    write({"requirements.txt": "crm"})
    assert "crm is installed from source" in error_of(*BUNDLE)


@pytest.mark.parametrize("version", ["3.10", "313", "latest"])
def test_the_python_version_is_checked(index, version):
    assert "expected 3.11 or later" in error_of(*BUNDLE, "--python-version", version)


@pytest.mark.downloads
def test_the_example_resolves_on_the_package_index_for_terraforms_runtime():
    runtime = re.search(r'default += "python3(\d+)"', shipped("terraform/variables.tf").read_text())
    pinned = as_json("bundle", "out", "--agent-config", EXAMPLE, "--python-version", f"3.{runtime[1]}")["requirements"]
    for name in ("google-adk", "functions-framework", "flask", "pyarrow", "grpcio"):
        assert pinned[name] == metadata.version(name)
    assert "burnish" not in pinned
