"""Which of the agent's files go into a bundle, and under what names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.progress import log

MANIFEST = ".burnish-bundle.json"
_OUTSIDE = "_outside"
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
# Google names a downloaded key after its project, so only its content gives it away.
_SECRET_CONTENT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])+[A-Za-z0-9+/-]{8}"
    rb'|"refresh_token"\s*:\s*"1//|\A\s*\{[^{]*"type"\s*:\s*"(?:service_account|authorized_user|external_account)"'
)
_BYTES_SEARCHED = 2**20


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


def agent_files(config: Config, folder: Path) -> dict[str, Path]:
    """By their names in the bundled folder. `folder` is resolved."""
    store = (folder / config.store).resolve()
    if store == folder:
        raise InputError(f"store {config.store!r} is the agent's own folder, so its records would be bundled. Move it.")
    named = dict(named_files(config, folder).values())
    rules = [_IgnoreFile("always", folder, GitIgnoreSpec.from_lines(_CLUTTER)), *_inherited_rules(folder)]
    found = {path.relative_to(folder).as_posix(): path for path in _walk(folder, rules, store)}
    chosen = {name: path for name, path in found.items() if name not in named and not _is_secret(path)}
    files = {name: path for name, path in chosen.items() if not path.is_symlink()} | named
    linked = [_through_link(name, folder, files) for name, path in chosen.items() if path.is_symlink()]
    return {name: path for group in (*linked, files) for name, path in group.items()}


def _walk(folder: Path, rules: list[_IgnoreFile], store: Path) -> Iterator[Path]:
    """Regular files and links. Links are not followed."""
    rules = [*rules, *(_ignore_file(kind, folder, _lines(folder / kind)) for kind in _IGNORE_FILES)]
    for path in sorted(folder.iterdir()):
        if _is_ignored(path, rules) or (path.is_dir() and (path.resolve() == store or _is_generated(path))):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _walk(path, rules, store)


def _is_ignored(path: Path, rules: list[_IgnoreFile]) -> bool:
    """Within one kind of file the deepest has the last word, as in git. No kind undoes what another excludes."""
    verdicts = {rule.kind: verdict for rule in rules if (verdict := rule.excludes(path)) is not None}
    return any(verdicts.values())


def _is_generated(folder: Path) -> bool:
    """A virtual environment, an earlier bundle, or Burnish's reports."""
    marked = any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta", MANIFEST))
    return marked or (folder.name == "reports" and not any(folder.glob("*.py")))


def _is_secret(path: Path) -> bool:
    secret = bool(_SECRET_NAME.fullmatch(path.name))
    if not secret and not path.is_symlink():
        with path.open("rb") as file:
            secret = bool(_SECRET_CONTENT.search(file.read(_BYTES_SEARCHED)))
    if secret and path.suffix == ".py":
        raise InputError(f"{path} holds a key. Move the key to Secret Manager, or list the file in .gcloudignore.")
    if secret:
        log.info("Left out, because it may hold a secret: %s", path)
    return secret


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
