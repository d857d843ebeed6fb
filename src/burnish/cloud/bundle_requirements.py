"""The bundle's requirements: Burnish's and the agent's, pinned to the versions that are installed here."""

import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from burnish.cloud.bundle_models import named_models, requirement_for
from burnish.core.config import Config
from burnish.core.errors import InputError, ServiceError
from burnish.core.files import read_text
from burnish.core.progress import log

_BURNISH = "burnish"
_AGENTS_EXTRAS = {"litellm", "local", "pydantic-ai"}
# Google's Python runtimes are built on Ubuntu 22.04 or later.
_PLATFORM = "x86_64-manylinux_2_35"
_MAX_SECONDS = 900
_PIN = re.compile(r"([A-Za-z0-9._-]+)(?:\[[^\]]*\])?==([A-Za-z0-9.!+_-]+)(?: *;.*)?")
_ONLY_BY_NAME = (
    "The functions install packages by name from PyPI, so paths, URLs, other indexes and pip's options do not work. "
    "Copy a private package into the agent's folder, and write Burnish itself as `burnish`."
)


def wanted_requirements(config: Config, folder: Path, demo_models: Iterable[str] = ()) -> list[Requirement]:
    """The agent's own requirements, and those of its models."""
    needed = {requirement_for(model) for _, model in named_models(config, demo_models)}
    return [*map(Requirement, sorted(needed)), *agent_requirements(folder)]


def lacking_for(model: str, wanted: list[Requirement]) -> str | None:
    """The requirement that the model needs, unless it is among those wanted."""
    needed = Requirement(requirement_for(model))
    names = {canonicalize_name(each.name) for each in wanted}
    return None if (needed.extras <= _extras(wanted) if _is_burnish(needed) else needed.name in names) else str(needed)


def _extras(wanted: list[Requirement]) -> set[str]:
    # An agent that builds ADK's LiteLlm itself may ask for the package directly.
    asked = {canonicalize_name(name) for each in wanted for name in (each.extras if _is_burnish(each) else [each.name])}
    return {"cloud", *(asked & _AGENTS_EXTRAS)}


def pinned_requirements(wanted: list[Requirement], python_version: str) -> dict[str, str]:
    """Each package that the functions install, with its version."""
    others = [each for each in wanted if not _is_burnish(each)]
    wanted = [*_burnish_requirements(_extras(wanted), python_version), *others]
    # Reversed, so that the first one on sys.path wins, as it does in an import.
    found = reversed([each for each in metadata.distributions() if each.name])
    installed: dict[str, metadata.Distribution] = {canonicalize_name(each.name): each for each in found}
    constraints = [f"{name}=={each.version.partition('+')[0]}" for name, each in installed.items() if name != _BURNISH]
    pins = _resolve(sorted(map(str, wanted)), constraints, python_version)
    for name in sorted(pins.keys() & installed.keys()):
        if re.search(r'"editable":\s*true|"vcs_info"', installed[name].read_text("direct_url.json") or ""):
            raise InputError(f"{name} is installed from source here, and PyPI's may be other code. {_ONLY_BY_NAME}")
    if untested := sorted(pins.keys() - installed.keys()):
        log.warning("Pinned, but not installed here and so not tested: %s", ", ".join(untested))
    return pins


def requirements_file(folder: Path) -> Path:
    text, pyproject = folder / "requirements.txt", folder / "pyproject.toml"
    return pyproject if pyproject.is_file() and not text.is_file() else text


def agent_requirements(folder: Path) -> list[Requirement]:
    if not (path := requirements_file(folder)).is_file():
        return []
    return _from_pyproject(path) if path.suffix == ".toml" else list(_from_text(path, set()))


def _from_text(path: Path, seen: set[Path]) -> Iterator[Requirement]:
    if path.resolve() in seen or (path.is_file() and not path.read_bytes().strip()):
        return
    seen.add(path.resolve())
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = re.sub(r"(^|\s)#.*|--hash[= ]\S+|\\$", "", line).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*([^:]+)", line):
            yield from _from_text(path.parent / included[1], seen)
        elif line:
            yield _requirement(line, f"{path}, line {number}")


def _from_pyproject(path: Path) -> list[Requirement]:
    try:
        data = tomllib.loads(read_text(path))
        project, tools = data.get("project", {}), data.get("tool", {})
        lines = project.get("dependencies", [])
        elsewhere = "dependencies" in project.get("dynamic", []) or ("poetry" in tools and not lines)
        sources = {canonicalize_name(name) for name in tools.get("uv", {}).get("sources", {})} - {_BURNISH}
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        raise InputError(f"{path}: not a valid pyproject.toml: {error}.") from error
    if elsewhere or not isinstance(lines, list):
        raise InputError(f"{path}: expected a list in project.dependencies. Add one, or a requirements.txt beside it.")
    found = [_requirement(str(line), f"{path}: project.dependencies[{index}]") for index, line in enumerate(lines)]
    if private := sources & {canonicalize_name(each.name) for each in found}:
        raise InputError(f"{path}: tool.uv.sources has {min(private)}. {_ONLY_BY_NAME}")
    return found


def _requirement(line: str, place: str) -> Requirement:
    """An error never repeats the line, which may hold a password."""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        raise InputError(f"{place}: expected a package's name and versions. {_ONLY_BY_NAME}") from None
    if (requirement.url or requirement.name.endswith((".whl", ".tar.gz", ".zip"))) and not _is_burnish(requirement):
        raise InputError(f"{place}: this is a path or a URL. {_ONLY_BY_NAME}")
    return requirement


def _is_burnish(requirement: Requirement) -> bool:
    return canonicalize_name(requirement.name) == _BURNISH


def _burnish_requirements(extras: set[str], python_version: str) -> list[Requirement]:
    target = {"sys_platform": "linux", "platform_system": "Linux", "python_version": python_version}
    try:
        declared = [Requirement(line) for line in metadata.requires(_BURNISH) or []]
    except metadata.PackageNotFoundError as error:
        raise InputError('Burnish is not installed. In a clone of it, run: pip install ".[deploy]"') from error
    needed = [
        each
        for each in declared
        if not each.marker or any(each.marker.evaluate(target | {"extra": extra}) for extra in extras)
    ]
    if more := {extra for each in needed if _is_burnish(each) for extra in each.extras} - extras:
        return _burnish_requirements(extras | more, python_version)
    for each in needed:
        each.marker = None
    return [each for each in needed if not _is_burnish(each)]


def _resolve(wanted: list[str], constraints: list[str], python_version: str) -> dict[str, str]:
    # Should a package depend on Burnish, the override keeps uv from fetching a stranger's package of that name.
    inputs = {"wanted.in": wanted, "installed.txt": constraints, "override.txt": [f"{_BURNISH}; os_name == 'never'"]}
    command = [
        *(sys.executable, "-m", "uv", "pip", "compile", "wanted.in", "--constraint", "installed.txt"),
        *("--override", "override.txt", "--python", sys.executable, "--python-version", python_version),
        *("--python-platform", _PLATFORM, "--no-header", "--no-annotate", "--quiet", "--color", "never"),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in inputs.items():
            (Path(scratch) / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        try:
            done = subprocess.run(
                command, cwd=scratch, capture_output=True, encoding="utf-8", errors="replace", timeout=_MAX_SECONDS
            )
        except subprocess.TimeoutExpired as error:
            raise ServiceError(f"Pinning the requirements took over {_MAX_SECONDS} seconds.") from error
    if done.returncode:
        cause = re.sub(r"://[^/\s]*@", "://", " ".join(done.stderr.split()))[:1000]
        if "No solution found" in cause:
            raise InputError(
                f"The requirements cannot be met on Python {python_version} with the versions installed here. "
                f"Install the agent's requirements, test, and try again. uv says: {cause}"
            )
        raise ServiceError(f"Cannot pin the requirements. uv says: {cause}")
    # Only names and versions are kept: the user's settings for uv may add index URLs to its output.
    lines = [line.removesuffix("\\").strip() for line in done.stdout.splitlines() if line[:1].isalnum()]
    pins = [_PIN.fullmatch(line) for line in lines]
    if not all(pins):
        raise InputError(f"One of the agent's requirements depends on a path or a URL. {_ONLY_BY_NAME}")
    return {canonicalize_name(pin[1]): pin[2] for pin in pins if pin}
