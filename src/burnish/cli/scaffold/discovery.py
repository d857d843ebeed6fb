"""Finding the agents in a folder by reading its code. Nothing is imported, since an import can do anything."""

import ast
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from burnish.core.errors import InputError

MAX_FILES = 20_000
FACTORY = "create_agent"
_MAX_SOURCE_BYTES = 2**20
_ROOT = "root_agent"
_FRAMEWORKS = ("google.adk", "pydantic_ai")
_PROMPT_PARAMETERS = ("prompt", "instruction")
_SKIPPED_FOLDERS = {"__pycache__", "build", "dist", "node_modules", "site-packages", "test", "tests"}
_STARTS_A_RUN = {"run", "run_async", "run_debug", "run_stream", "run_stream_sync", "run_sync", "to_cli", "to_cli_sync"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Found:
    file: Path
    variable: str


class Module:
    """One Python file's top level."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with warnings.catch_warnings(action="ignore"):
            self._tree = ast.parse(path.read_bytes(), path)

    @cached_property
    def agents(self) -> list[str]:
        """The variables that hold an agent. If there is a root_agent or a factory, only that is listed."""
        if _ROOT in self._assigned:
            return [_ROOT]
        if self.has_factory and self._framework_names:
            return [FACTORY]
        return [name for name, value in self._assigned.items() if self._makes_agent(value)]

    @property
    def has_factory(self) -> bool:
        """Whether it has `create_agent(prompt)`. Many modules have a create_agent that takes something else."""
        if not isinstance(function := self._functions.get(FACTORY), ast.FunctionDef):
            return False
        parameters = [*function.args.posonlyargs, *function.args.args]
        takes_one = bool(parameters) and len(parameters) - len(function.args.defaults) <= 1
        return takes_one and any(word in parameters[0].arg for word in _PROMPT_PARAMETERS)

    @property
    def delegates(self) -> set[str]:
        """The names that it uses as sub-agents, as steps of a workflow or as tools."""
        used: list[ast.AST] = []
        for node in ast.walk(self._tree):
            if isinstance(node, ast.keyword) and node.arg in ("sub_agents", "edges"):
                used += ast.walk(node.value)
            elif isinstance(node, ast.Call) and _dotted(node.func).endswith("AgentTool"):
                used += ast.walk(node)
        return {_dotted(node).rpartition(".")[2] for node in used}

    @property
    def line_that_runs(self) -> int | None:
        """The line at which importing the file would start the agent or a server, with its tools unguarded."""
        return next((node.lineno for node in self._calls(self._tree) if self._starts_a_run(node)), None)

    @property
    def constants(self) -> dict[str, str]:
        """Its strings by name, if it holds nothing but constants."""
        if not all(isinstance(getattr(node, "value", None), ast.Constant) for node in self._tree.body):
            return {}
        values = {name: getattr(node, "value", None) for name, node in self._assigned.items()}
        return {name: value for name, value in values.items() if isinstance(value, str)}

    def mentions(self, file_name: str) -> bool:
        texts = (node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant))
        return any(isinstance(text, str) and text.endswith(file_name) for text in texts)

    def _starts_a_run(self, call: ast.Call) -> bool:
        owner, _, name = _dotted(call.func).rpartition(".")
        if function := None if owner else self._functions.get(name):
            return any(_is_run(inner) for inner in self._calls(function))
        return _is_run(call)

    @staticmethod
    def _calls(scope: ast.AST) -> Iterator[ast.Call]:
        return (node for node in _executed(scope) if isinstance(node, ast.Call))

    @cached_property
    def _assigned(self) -> dict[str, ast.expr]:
        found: dict[str, ast.expr] = {}
        for node in _executed(self._tree):
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                found |= {target.id: node.value for target in targets if isinstance(target, ast.Name)}
        return found

    @cached_property
    def _functions(self) -> dict[str, _Function]:
        return {node.name: node for node in self._tree.body if isinstance(node, _Function)}

    @cached_property
    def _framework_names(self) -> dict[str, str]:
        """What it imports from ADK or Pydantic AI: the name in this file, and the full name."""
        names: dict[str, str] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.ImportFrom):
                names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
            elif isinstance(node, ast.Import):
                names |= {each.asname or each.name.partition(".")[0]: each.name for each in node.names}
        return {name: full for name, full in names.items() if full.startswith(_FRAMEWORKS)}

    def _makes_agent(self, value: ast.expr) -> bool:
        if not isinstance(value, ast.Call):
            return False
        if builder := self._functions.get(_dotted(value.func)):
            return any(map(self._constructs_agent, self._calls(builder)))
        return self._constructs_agent(value)

    def _constructs_agent(self, call: ast.Call) -> bool:
        first, dot, rest = _dotted(call.func).partition(".")
        origin = self._framework_names.get(first)
        return origin is not None and f"{origin}{dot}{rest}".endswith(("Agent", ".Workflow"))


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """Leaves out tests, hidden folders and virtual environments."""
    found: list[Path] = []
    for place, folders, names in os.walk(folder):
        here = Path(place)
        folders[:] = [name for name in folders if not _is_skipped(here / name)]
        found += [here / name for name in names if name.endswith(suffixes) and not name.startswith(("test_", "."))]
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} source files. Run this in the agent's own folder.")
    return sorted(path for path in found if path.is_file() and path.stat().st_size <= _MAX_SOURCE_BYTES)


def modules_in(folder: Path) -> tuple[list[Module], list[str]]:
    """The modules, and what is wrong with each file that is not one."""
    modules, problems = [], []
    for path in files_in(folder, ".py"):
        try:
            modules.append(read_module(path))
        except InputError as error:
            problems.append(str(error))
    return modules, problems


def read_module(path: Path) -> Module:
    try:
        return Module(path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno or 1}: {error.msg}.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'this is not Python'}.") from error


def top_agents(modules: list[Module]) -> list[Found]:
    """The agents that are not part of another."""
    holders = [module for module in modules if module.agents]
    found = [Found(module.path, name) for module in holders for name in module.agents]
    delegates = {name for module in holders for name in module.delegates} - {_ROOT}
    packages = [each.file.parent for each in found if (each.file.name, each.variable) == ("agent.py", _ROOT)]
    return [
        each
        for each in found
        if each.variable == _ROOT or not (each.variable in delegates or any(map(each.file.is_relative_to, packages)))
    ]


def _is_skipped(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110
    return folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS or is_environment


def _executed(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run with this scope, when its file is imported."""
    for node in ast.iter_child_nodes(scope):
        is_main = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        if not (is_main or isinstance(node, _Function | ast.ClassDef | ast.Lambda)):
            yield node
            yield from _executed(node)


def _is_run(call: ast.Call) -> bool:
    owner, _, name = _dotted(call.func).rpartition(".")
    return name in _STARTS_A_RUN and owner not in ("asyncio", "subprocess")


def _dotted(node: ast.AST) -> str:
    """`a.b` for `a.b` and for `a.b[T]`. Empty for what is not a name."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name):
            return f"{_dotted(owner)}.{name}"
        case ast.Subscript(generic):
            return _dotted(generic)
    return ""
