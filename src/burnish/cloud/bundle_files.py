"""Which of the agent's files go into a bundle, and under what names."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from burnish.cases.attachments import noting_paths
from burnish.cases.files import read_cases, read_questions
from burnish.cloud.bundle_contents import GLANCE, MAX_BYTES
from burnish.cloud.bundle_screen import Screen
from burnish.core.config import Config
from burnish.core.errors import InputError

MANIFEST = ".burnish-bundle.json"
_OUTSIDE = "_outside"
_NOT_NAMED = "is not named in the config, which names no code that could open it"
_ALWAYS = "always"
_IGNORE_FILES = (".gitignore", ".gcloudignore")
_GCLOUD_INCLUDE = "#!include:"

# Hidden files cover .env, .git, .ssh, .netrc and the caches. Lists of requirements may hold an index's password.
_CLUTTER = (
    *(".*", "__pycache__/", "*.pyc", "node_modules/", "*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json"),
    *("*tfplan*", "requirements*.txt", "requirements/*.txt", "pyproject.toml", "uv.lock", "poetry.lock", "Pipfile*"),
    *("pip.conf", "pip.ini", "uv.toml"),
)
_MARKS_OF_A_FOLDER = {
    **dict.fromkeys(("pyvenv.cfg", "conda-meta"), "is a virtual environment"),
    **dict.fromkeys(("prompts/history.json", "privacy/key.json", "golden/00000001.json"), "is a store"),
    MANIFEST: "is an earlier bundle",
}


@dataclass(frozen=True)
class _IgnoreFile:
    kind: str
    folder: Path
    spec: GitIgnoreSpec

    def excludes(self, path: Path) -> bool | None:
        """None if no line matches the path."""
        name = path.relative_to(self.folder).as_posix()
        return self.spec.check_file(f"{name}/" if path.is_dir() else name).include


def named_files(config: Config, folder: Path) -> dict[str, tuple[str, Path]]:
    """For each key of the config that names a file: its name in the bundled folder, and the file."""
    found = {}
    for key, path in config:
        if not isinstance(path, Path):
            continue
        if not path.is_file():
            raise InputError(f"{key} {path}: no such file, so it cannot be bundled.")
        plain = Path(os.path.normpath(path))
        inside = plain.is_relative_to(folder) and plain.resolve() == path.resolve()
        found[key] = (plain.relative_to(folder).as_posix() if inside else f"{_OUTSIDE}/{key}/{path.name}", path)
    return found


def _attachments(named: dict[str, tuple[str, Path]]) -> dict[str, Path]:
    """The files that the cases name. Each keeps its place beside its cases file."""
    found = {}
    for key, read in (("eval_cases_path", read_cases), ("traffic_pool", read_questions)):
        if key not in named:
            continue
        name, path = named[key]
        with noting_paths() as given:
            read(path)
        for each in given:
            if Path(each).is_absolute() or os.path.normpath(each).startswith(".."):
                raise InputError(
                    f"{path}: the attachment {each[:200]!r} would not be found in the bundle. "
                    "Give its path from the folder of the cases file, without leaving that folder."
                )
            found[Path(os.path.normpath(Path(name).parent / each)).as_posix()] = (path.parent / each).resolve()
    return found


def agent_files(
    config: Config, config_path: Path, beside: Iterable[Path] = ()
) -> tuple[dict[str, Path], dict[str, str]]:
    """The files by their names in the bundled folder, and why each other file or folder is left out.

    The files `beside` them count towards the limit on size.
    """
    folder = config_path.resolve().parent
    store = (folder / config.store).resolve()
    if store == folder:
        raise InputError(f"store {config.store!r} is the agent's own folder, so its records would be bundled. Move it.")
    by_key = named_files(config, folder)
    named = _attachments(by_key) | dict(by_key.values()) | {config_path.resolve().name: config_path.resolve()}
    rules = [_IgnoreFile(_ALWAYS, folder, GitIgnoreSpec.from_lines(_CLUTTER)), *_inherited_rules(folder)]
    has_code = config.agent_module or config.scorers or config.sandbox
    entries = _walk(folder, rules, store) if has_code else ((path, _NOT_NAMED) for path in sorted(folder.iterdir()))
    walked = {path.relative_to(folder).as_posix(): reason for path, reason in entries}
    found = {name: folder / name for name, reason in walked.items() if not reason} | named
    links = [name for name, path in found.items() if name not in named and path.is_symlink()]
    # `_walk` has already rejected any invalid pattern in this file.
    wanted = [line[1:].strip() for line in _lines(folder / ".gcloudignore") if line.startswith("!")]
    screen = Screen(folder, found, set(named), links, wanted, config, config_path.resolve().name)
    walked |= dict.fromkeys(named)

    def kept_after_reading(limit: int) -> dict[str, Path]:
        for name, path in found.items():
            # Labels ship redacted.
            if not walked[name] and not (path == config.labels_path and name in named):
                walked[name] = screen.reason_against(name, path, limit)
        files = {name: path for name, path in found.items() if not walked[name] and name not in screen.targets}
        linked = [_through_link(name, folder, files) for name in links if not walked[name]]
        return {name: path for group in (*linked, files) for name, path in group.items()}

    # The first pass reads only each file's start, which finds most logs, so that they do not count towards the size
    # limit. Whole files are searched only once the rest is known to fit.
    _require_small([*beside, *kept_after_reading(GLANCE).values()])
    return kept_after_reading(MAX_BYTES), {name: reason for name, reason in walked.items() if reason}


def _require_small(files: Iterable[Path]) -> None:
    sizes = [(path.stat().st_size, path) for path in files]
    if (total := sum(size for size, _ in sizes)) > MAX_BYTES:
        size, largest = max(sizes)
        raise InputError(
            f"The bundle would hold {total / 2**20:.0f} MB, over the limit of {MAX_BYTES // 2**20} MB. The largest "
            f"file is {largest} ({size / 2**20:.0f} MB). List what the agent does not need in .gcloudignore."
        )


def _walk(folder: Path, rules: list[_IgnoreFile], store: Path) -> Iterator[tuple[Path, str | None]]:
    """Yields each file, link and skipped folder, with the reason if it is left out. Links are not followed."""
    rules = [*rules, *(_ignore_file(kind, folder, _lines(folder / kind)) for kind in _IGNORE_FILES)]
    for path in sorted(folder.iterdir()):
        reason = _ignored(path, rules) or (_generated(path, store) if path.is_dir() else None)
        if reason or path.is_symlink() or path.is_file():
            yield path, reason
        elif path.is_dir():
            yield from _walk(path, rules, store)


def _ignored(path: Path, rules: list[_IgnoreFile]) -> str | None:
    """Why the ignore files exclude a path. Of one kind, the deepest file wins, as in git. No kind undoes another."""
    verdicts = {rule.kind: verdict for rule in rules if (verdict := rule.excludes(path)) is not None}
    if verdicts.get(_ALWAYS):
        return "is hidden, or is of use only to build tools"
    return next((f"is in {kind}" for kind, excludes in verdicts.items() if excludes), None)


def _generated(folder: Path, store: Path) -> str | None:
    if folder.resolve() == store:
        return "is the store"
    if folder.name == "reports" and not any(folder.glob("*.py")):
        return "holds Burnish's reports"
    return next((reason for mark, reason in _MARKS_OF_A_FOLDER.items() if (folder / mark).exists()), None)


def _through_link(name: str, folder: Path, files: dict[str, Path]) -> dict[str, Path]:
    """A link becomes a copy of the bundled files that it points to."""
    link = folder / name
    target = Path(os.path.realpath(link))
    advice = "Replace it with a copy, or list it in .gcloudignore."
    if not target.is_relative_to(folder):
        raise InputError(f"{link} is a link to {target}, outside the agent's folder. {advice}")
    copies = {
        (name / (folder / other).relative_to(target)).as_posix(): path
        for other, path in files.items()
        if (folder / other).is_relative_to(target)
    }
    if not copies:
        raise InputError(f"{link} is a link to {target}, which is missing or left out of the bundle. {advice}")
    return copies


def _inherited_rules(folder: Path) -> Iterator[_IgnoreFile]:
    """The ignore files between the root of the enclosing git repository and the agent's folder."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    for parent in reversed([each for each in folder.parents if each.is_relative_to(root)]):
        for kind in _IGNORE_FILES:
            lines = _lines(parent / kind)
            if _ignore_file(kind, parent, lines).excludes(folder):
                # A line that hides the whole folder from git would leave nothing to bundle.
                lines = [line for line in lines if not _ignore_file(kind, parent, [line]).excludes(folder)]
            yield _ignore_file(kind, parent, lines)


def _ignore_file(kind: str, folder: Path, lines: list[str]) -> _IgnoreFile:
    expanded = []
    for line in lines:
        includes = kind == ".gcloudignore" and line.startswith(_GCLOUD_INCLUDE)
        expanded += _lines(folder / line.removeprefix(_GCLOUD_INCLUDE).strip()) if includes else [line]
    try:
        return _IgnoreFile(kind, folder, GitIgnoreSpec.from_lines(expanded))
    except (ValueError, re.error) as error:
        raise InputError(f"{folder / kind}: {error}") from error


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
