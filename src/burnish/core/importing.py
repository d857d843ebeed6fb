"""Importing the owner's code as its own project would, whatever the layout."""

import importlib
import importlib.util
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from burnish.core.errors import BurnishError, InputError, describe, missing_extra
from burnish.core.records import digest

_EXTRAS = {"litellm": "litellm", "pydantic_ai": "pydantic-ai"}
PACKAGE_NAME_FILE = ".package-name"
"""The file that keeps the package's name in a bundle, where the folder has another name."""
IS_INSPECTING: ContextVar[bool] = ContextVar("burnish_is_inspecting", default=False)
"""True while the owner's App is made only so that its plugins can be listed."""


def import_owners_module(name: str, folder: Path, key: str = "agent_module") -> ModuleType:
    """`name` is a module's name, or the path of a `.py` file under `folder`. `key` says what it is, in an error."""
    _search_first(folder)
    try:
        if name.endswith(".py") and (file := folder / name).is_file():
            root = _import_root(file, folder)
            _search_first(root)
            if not _is_package(file.parent) and str(file.parent) not in sys.path:
                # A script finds the files beside it.
                sys.path.append(str(file.parent))
            return _import(".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"), root)
        return _import(name.removesuffix(".py").replace("/", "."), folder)
    except BurnishError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import {key} {name!r} from {folder}{place_of(error)}: {describe(error)}{_remedy(error)}"
        ) from error


def owners_function(entry: str, folder: Path, key: str, module_is: str) -> tuple[str, Callable[..., Any], str]:
    """Imports the "module:function" in the config's `key`. Returns its name, itself and its module's digest."""
    place, _, name = (part.strip() for part in entry.rpartition(":"))
    if not (place and name):
        raise InputError(f'{key}: {entry!r} is not in the form "module:function".')
    module = import_owners_module(place, folder, module_is)
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{key}: {module.__file__ or place} has no function {name!r}.")
    return name, function, digest(Path(module.__file__).read_bytes()) if module.__file__ else ""


def place_of(error: BaseException) -> str:
    """The file and line where the owner's code raised, as a phrase for an error message."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    ours = ("site-packages", "<frozen", sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    theirs = [frame for frame in frames if not any(mark in frame.filename for mark in ours)]
    return f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""


def _import_root(file: Path, folder: Path) -> Path:
    """The folder that the file's absolute imports start from: a src folder, or the one above its package."""
    between = [place for place in file.parents if place != folder and place.is_relative_to(folder)]
    if source := next((place for place in between if place.name == "src" and not _is_package(place)), None):
        return source
    above = next((place for place in between if not _is_package(place)), folder)
    return above if _is_package(file.parent) else folder


def _import(name: str, root: Path) -> ModuleType:
    top = name.partition(".")[0]
    inside = any((root / f"{top}{suffix}").exists() for suffix in ("", ".py"))
    if inside and (_is_package(root) or _is_taken(top, root)):
        return importlib.import_module(f"{_import_as_package(root)}.{name}")
    return importlib.import_module(name)


def _is_taken(name: str, root: Path) -> bool:
    """Whether a module from elsewhere already has this name, such as another project's agent.py."""
    if (module := sys.modules.get(name)) is None or not ((root / f"{name}.py").exists() or _is_package(root / name)):
        return False
    file = getattr(module, "__file__", None)
    return not (file and Path(file).resolve().is_relative_to(root.resolve()))


def _import_as_package(folder: Path) -> str:
    """Imports the folder as a package and returns its name, because ADK's layout uses relative imports."""
    package = own_package_name(folder) or f"burnish_agent_{digest(str(folder))[:8]}"
    if package not in sys.modules:
        spec = importlib.util.spec_from_file_location(package, folder / "__init__.py") if _is_package(folder) else None
        spec = spec or ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
        if _is_package(folder) and spec.loader:
            spec.loader.exec_module(sys.modules[package])
    return package


def own_package_name(folder: Path) -> str | None:
    """The folder's name, if its code imports the package by that name and no other module has it."""
    if (kept := folder / PACKAGE_NAME_FILE).is_file():
        return kept.read_text(encoding="utf-8")
    if not (folder.name.isidentifier() and _is_package(folder)) or (folder / f"{folder.name}.py").exists():
        return None
    if _is_taken(folder.name, folder.parent):
        return None
    by_name = re.compile(rf"(?m)^\s*(?:from|import) {folder.name}\b".encode())
    return folder.name if any(by_name.search(file.read_bytes()) for file in folder.glob("*.py")) else None


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _remedy(error: BaseException | None) -> str:
    while error:
        if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
            return f". {missing_extra('It', extra)}"
        error = error.__cause__
    return ""
