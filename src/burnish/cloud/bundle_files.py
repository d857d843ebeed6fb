"""Which of the agent's files go into a bundle, and under what names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from burnish.cloud.bundle_contents import objection
from burnish.core.config import Config
from burnish.core.errors import InputError

MANIFEST = ".burnish-bundle.json"
_OUTSIDE = "_outside"
_ALWAYS = "always"
_IGNORE_FILES = (".gitignore", ".gcloudignore")
_GCLOUD_INCLUDE = "#!include:"

# Hidden files cover .env, .git, .ssh, .netrc and the caches. Lists of requirements may hold an index's password.
_CLUTTER = (
    *(".*", "__pycache__/", "*.pyc", "node_modules/", "*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json"),
    *("*tfplan*", "requirements*.txt", "requirements/*.txt", "pyproject.toml", "uv.lock", "poetry.lock", "Pipfile*"),
    *("pip.conf", "pip.ini", "uv.toml"),
)
_SECRET_NAME = re.compile(
    r".*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore)|.*\.env\.(?!py$).*|id_(rsa|dsa|ecdsa|ed25519).*|credentials"
    r"|(.*credentials?|(.*[-_.])?secrets?([-_.].*)?|tokens?|service[-_]?account.*)\.(json|ya?ml|toml|ini|txt|pickle)",
    re.IGNORECASE,
)
_LOG_NAME = re.compile(r".*\.(log|har)([.-].*)?|nohup\.out|(.*/)?(logs?|traces|transcripts)/.*", re.IGNORECASE)
_WRITES = re.compile(r"""["'](?:[aw][bt+]?)["']\s*[,)]|\.write_(?:text|bytes)\(|FileHandler|\.to_(?:csv|json)\(""")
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
        """None when no line speaks of the path."""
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


def agent_files(config: Config, config_path: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """The files by their names in the bundled folder, and why each other file or folder is left out."""
    folder = config_path.resolve().parent
    store = (folder / config.store).resolve()
    if store == folder:
        raise InputError(f"store {config.store!r} is the agent's own folder, so its records would be bundled. Move it.")
    named = dict(named_files(config, folder).values()) | {config_path.resolve().name: config_path.resolve()}
    rules = [_IgnoreFile(_ALWAYS, folder, GitIgnoreSpec.from_lines(_CLUTTER)), *_inherited_rules(folder)]
    walked = {path.relative_to(folder).as_posix(): reason for path, reason in _walk(folder, rules, store)}
    found = {name: folder / name for name, reason in walked.items() if not reason} | named
    vouched = {line[1:].strip().removeprefix("/") for line in _lines(folder / ".gcloudignore") if line.startswith("!")}
    code = [path.read_text("utf-8", "replace") for path in found.values() if path.suffix == ".py" and path.is_file()]
    for name, path in found.items():
        # Labels ship redacted.
        is_exempt = path == config.labels_path and name in named
        walked[name] = None if is_exempt else _reason_against(name, path, name in named, name in vouched, code)
    chosen = {name: path for name, path in found.items() if name not in named and not walked[name]}
    files = {name: path for name, path in chosen.items() if not path.is_symlink()} | named
    linked = [_through_link(name, folder, files) for name, path in chosen.items() if path.is_symlink()]
    left_out = {name: reason for name, reason in walked.items() if reason}
    return {name: path for group in (*linked, files) for name, path in group.items()}, left_out


def _walk(folder: Path, rules: list[_IgnoreFile], store: Path) -> Iterator[tuple[Path, str | None]]:
    """Regular files and links, and what is passed over, with the reason. Links are not followed."""
    rules = [*rules, *(_ignore_file(kind, folder, _lines(folder / kind)) for kind in _IGNORE_FILES)]
    for path in sorted(folder.iterdir()):
        reason = _ignored(path, rules) or (_generated(path, store) if path.is_dir() else None)
        if reason or path.is_symlink() or path.is_file():
            yield path, reason
        elif path.is_dir():
            yield from _walk(path, rules, store)


def _ignored(path: Path, rules: list[_IgnoreFile]) -> str | None:
    """Within one kind of file the deepest has the last word, as in git. No kind undoes what another excludes."""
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


def _reason_against(name: str, path: Path, is_named: bool, is_vouched: bool, code: list[str]) -> str | None:
    """Why a file stays behind. If the agent may fail without it, the owner has to choose."""
    is_needed = is_named or path.suffix == ".py"
    if not is_named and _SECRET_NAME.fullmatch(path.name):
        return "is named like a secret"
    if not is_needed and not is_vouched and _LOG_NAME.fullmatch(name):
        return "is named like a log"
    found = None if path.is_symlink() and not is_named else objection(path, name, may_be_a_log=not is_named)
    if not found or (is_vouched and not found.is_final):
        return None
    mention = re.compile(rf"""["'/]{re.escape(path.name)}["']""")
    users = [source for source in code if mention.search(source)]
    if users and not found.is_sure and not any(map(_WRITES.search, users)):
        return None
    if is_needed or (users and not found.is_final):
        move = "Move the key to Secret Manager." if "holds a key" in found.reason else "The agent's code names it."
        leave = "" if is_named else " To leave the file out, list it in .gcloudignore."
        ship = "" if found.is_final else f" To ship it as it is, add the line !{name} to .gcloudignore."
        raise InputError(f"{path} {found.reason}. {move}{leave}{ship}")
    return found.reason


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
