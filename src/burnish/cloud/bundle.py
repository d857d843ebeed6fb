"""The source that every function runs: Burnish, the agent, and their pinned requirements."""

import io
import json
import re
import shutil
import stat
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from burnish.cloud.bundle_contents import UNNAMED_TABLE
from burnish.cloud.bundle_files import MANIFEST, agent_files, named_files
from burnish.cloud.bundle_imports import Imports
from burnish.cloud.bundle_requirements import pinned_requirements, wanted_requirements
from burnish.core.config import Config, load_config
from burnish.core.errors import InputError
from burnish.core.files import read_json, shipped, write_atomically
from burnish.core.importing import PACKAGE_NAME_FILE, own_package_name
from burnish.core.progress import log
from burnish.core.records import Stored, parse
from burnish.core.text import printable
from burnish.privacy import Redactor
from burnish.scoring.label_file import read_labels
from burnish.wiring.project import Project

CONFIG = "project/config.json"
_OLDEST_PYTHON_MINOR = 11
_SHIPPED = ("terraform/wiring.json",)


class _Manifest(Stored):
    """The files that an earlier run wrote. A later run may delete only these."""

    files: list[str]


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]
    executables: frozenset[str]
    pins: dict[str, str]
    left_out: dict[str, str]
    """Why each file was left out, by its name in the agent's folder."""

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    def zipped(self) -> bytes:
        """The same files give the same bytes: the archive holds no times or owners."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in sorted(self.files.items()):
                entry = zipfile.ZipInfo(name)
                entry.create_system = 3  # Unix, whichever system builds it.
                entry.external_attr = (stat.S_IFREG | self._mode(name)) << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    def write(self, folder: Path) -> None:
        require_replaceable(folder)
        # Deleting first and writing the manifest next means that an interrupted run leaves only files that it lists.
        for old in list(folder.iterdir()) if folder.exists() else []:
            if old.is_dir() and not old.is_symlink():
                shutil.rmtree(old)
            elif old.name != MANIFEST:
                old.unlink()
        write_atomically(folder / MANIFEST, _Manifest(files=sorted(self.files)).to_bytes())
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            (folder / name).chmod(self._mode(name))

    def _mode(self, name: str) -> int:
        return 0o755 if name in self.executables else 0o644


def build(config_path: Path, python_version: str, demo_models: Iterable[str] = ()) -> Bundle:
    if not (minor := re.fullmatch(r"3\.(\d+)", python_version)) or int(minor[1]) < _OLDEST_PYTHON_MINOR:
        raise InputError(f"Python {python_version!r}: expected 3.{_OLDEST_PYTHON_MINOR} or later, written like 3.13.")
    config, folder = load_config(config_path), config_path.resolve().parent
    own = _burnish_files()
    agent, left_out = agent_files(config, config_path, beside=own.values())
    for name, reason in left_out.items():
        log.info("Left out %s: it %s.", printable(name), reason)
    if UNNAMED_TABLE in left_out.values():
        log.warning("If the agent needs a table that was left out, add the line !path/to/it to .gcloudignore.")
    sources = own | {f"project/{name}": path for name, path in agent.items()}
    log.info("Pinning the requirements for Python %s", python_version)
    pins = pinned_requirements(wanted_requirements(config, folder, demo_models), python_version)
    Imports(folder, agent, pins).require(config)

    files = {name: path.read_bytes() for name, path in sources.items()}
    if labels := config.labels_path:
        redacted = _redacted_labels(labels, Project.open(config_path).redactor)
        files |= {name: redacted for name, path in sources.items() if path == labels}
    # The agent may open its config by its own name.
    files[CONFIG] = files[f"project/{config_path.resolve().name}"] = _relocated(config_path, config, folder)
    if package := own_package_name(folder):
        files[f"project/{PACKAGE_NAME_FILE}"] = package.encode()
    files["requirements.txt"] = "".join(f"{name}=={version}\n" for name, version in sorted(pins.items())).encode()
    executables = frozenset(f"project/{name}" for name, path in agent.items() if path.stat().st_mode & stat.S_IXUSR)
    return Bundle(files, executables, pins, left_out)


def require_replaceable(folder: Path) -> None:
    """Raises unless the folder is missing, empty, or an earlier bundle with nothing added to it."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} exists and is not an earlier bundle. Choose a new or empty folder.")
    written = {MANIFEST, *parse(_Manifest, read_json(folder / MANIFEST), folder / MANIFEST).files}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        is_file = path.is_symlink() or not path.is_dir()
        if is_file and name.as_posix() not in written and "__pycache__" not in name.parts:
            raise InputError(f"{path} is not part of the earlier bundle. Move it away, or choose another folder.")


def _redacted_labels(path: Path, redactor: Redactor) -> bytes:
    """Keeps only the labelled sessions, redacted, because the file may be a whole raw log."""
    return "".join(f"{redactor.session(session).model_dump_json()}\n" for session in read_labels(path)).encode()


def _burnish_files() -> dict[str, Path]:
    """Burnish's own files, which are the same from a clone and from a wheel. The examples are left out."""
    package = Path(__file__).parents[1]
    names = [path.relative_to(package) for path in package.rglob("*") if path.is_file()]
    return {
        "main.py": shipped("functions/main.py"),
        **{f"burnish/shipped/{name}": shipped(name) for name in _SHIPPED},
        **{
            f"burnish/{name.as_posix()}": package / name
            for name in names
            if name.parts[0] != "shipped" and not any(part.startswith((".", "__pycache__")) for part in name.parts)
        },
    }


def _relocated(config_path: Path, config: Config, folder: Path) -> bytes:
    """The config as it was written, with no path that leaves the bundle."""
    written = read_json(config_path) | {key: name for key, (name, _) in named_files(config, folder).items()}
    if "://" not in config.store:
        written.pop("store", None)
    return json.dumps(written, indent=2).encode() + b"\n"
