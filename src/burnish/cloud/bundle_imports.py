"""Checks that the functions could import the owner's modules. It reads import statements, and runs nothing."""

import ast
import warnings
from collections.abc import Collection, Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from burnish.cloud.bundle_requirements import requirements_file
from burnish.core.config import Config
from burnish.core.errors import InputError


class Imports:
    def __init__(self, folder: Path, bundled: dict[str, Path], pinned: Collection[str]) -> None:
        self._folder, self._bundled, self._pinned = folder, bundled, {*pinned, "burnish"}
        self._seen: set[str] = set()

    def require(self, config: Config) -> None:
        if config.agent_module:
            self._require_entry("agent_module", config.agent_module)
        for scorer in config.scorers:
            self._require_entry("The scorer module", scorer.rpartition(":")[0].strip())
        if config.sandbox:
            self._require_entry("The sandbox's module", config.sandbox.rpartition(":")[0].strip())

    def _require_entry(self, what: str, module: str) -> None:
        parts = module.removeprefix("./").removesuffix(".py").replace("/", ".").split(".")
        if all(parts) and self._follow(parts, [PurePosixPath()], f"{what} {module!r}"):
            return
        if self._pinned.isdisjoint(self._packages_with(parts)):
            raise InputError(
                f"{what} {module!r} would not be in the bundle: it is neither in {self._folder} nor in an installed "
                "package that the agent's requirements name. Put the config in the folder that holds the module."
            )

    def _follow(self, parts: list[str], roots: list[PurePosixPath], what: str) -> bool:
        """Checks one of the owner's modules, its parent packages and their imports. False if it is not the owner's."""
        for root in roots:
            stems = [root.joinpath(*parts[: count + 1]) for count in range(len(parts))]
            names = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
            if present := [name for name in names if (self._folder / name).is_file()]:
                for name in present:
                    if name not in self._bundled:
                        raise InputError(
                            f"{what} would not be in the bundle: {self._folder / name} is left out. "
                            "Check .gitignore and .gcloudignore."
                        )
                    self._require_imports_of(name)
                return True
        return False

    def _require_imports_of(self, name: str) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        above = list(PurePosixPath(name).parents)
        for line, level, parts in _imported(self._bundled[name]):
            place = f"{self._folder / name}, line {line}"
            roots = above[level - 1 : level] if level else above[::-1]
            # A package may import itself by its folder's name.
            own = parts[1:] if parts[0] == self._folder.name and not level else []
            what = f"{place}: the import"
            if self._follow(parts, roots, what) or self._follow(own, above[-1:], what) or level:
                continue
            if (packages := self._packages_with(parts)) and self._pinned.isdisjoint(packages):
                raise InputError(
                    f"{place}: it imports {parts[0]}, which the functions would not have. Add {min(packages)} to "
                    f"{requirements_file(self._folder)}."
                )

    def _packages_with(self, parts: list[str]) -> set[str]:
        """The installed packages that provide a module. In a shared namespace such as `google`, the closest ones."""
        names = set(self._installed.get(parts[0], []))
        for count in range(2, len(parts) + 1) if len(names) > 1 else ():
            stem = "/".join(parts[:count])
            names = {name for name in names if f"\n{stem}/" in _record(name) or f"\n{stem}." in _record(name)} or names
        return set(map(canonicalize_name, names))

    @cached_property
    def _installed(self) -> dict[str, list[str]]:
        return dict(metadata.packages_distributions())


def _record(package: str) -> str:
    return f"\n{metadata.distribution(package).read_text('RECORD') or ''}"


def _imported(path: Path) -> Iterator[tuple[int, int, list[str]]]:
    """Yields each top-level import's line, leading dots and name. One under `if`, `try` or `def` may never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # It may be for a later Python.
    for node in statements:
        if isinstance(node, ast.Import):
            yield from ((node.lineno, 0, each.name.split(".")) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.lineno, node.level, [*package, each.name]) for each in node.names)
