"""Which files the agent's code and settings may open, going by the paths that they spell out."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

_JOINS = {"join", "joinpath", "Path", "PurePath", "glob", "rglob"}
_LISTINGS = {"iterdir", "listdir", "scandir", "walk", "glob", "rglob", "iglob"}
_APPENDING = ("a", "ab", "at", "a+")
_MAX_DEPTH = 8
_LONGEST = 255
_UNKNOWN = re.compile(r"\{[^{}]{0,80}\}|%(?:\(\w+\))?\d*[sdYm]|\[[^\[\]]{1,80}\]|[*?]+")
_PATH_IN_TEXT = re.compile(r"(?<![\w*./-])[\w*-]*+[./][\w*./-]++")
_VALUE_IN_TEXT = re.compile(r"""(?m)["'`]([^"'`\n]{1,255})["'`](?! ?:)|[:=-] ?([\w-]{1,255})[ \t\r]*(?:#|$)""")
_WRITES = re.compile(r"""["'](?:[aw][bt+]?)["']\s*[,)]|\.write_(?:text|bytes)\(|FileHandler|\.to_(?:csv|json)\(""")


class Mentions:
    """A path is kept as a pattern, with * for each part that is known only when the code runs."""

    def __init__(self, texts: dict[str, str], folders: set[str]) -> None:
        """`folders` has the name of every folder under the agent's, at any depth."""
        self._folders = folders
        self._literal: dict[str, set[frozenset[str]]] = {}
        self._wild: set[tuple[frozenset[str], str]] = set()
        self._appended: set[tuple[frozenset[str], str]] = set()
        self._by_writers: set[str] = set()
        self.lists_any_folder = False
        for name, text in texts.items():
            writes = bool(_WRITES.search(text))
            for path, use in _paths(name, text):
                self._add(path, use, writes)

    def reach(self, name: str) -> bool:
        """Whether the code names this file, a folder that holds it, or a pattern that fits it."""
        parts = name.split("/")
        ways = [way for leaf in parts for way in self._literal.get(leaf, ())]
        return any(way <= {*parts} for way in ways) or any(_fits(parts, *each) for each in self._wild)

    def name(self, name: str) -> bool:
        return name.rpartition("/")[2] in self._literal

    def may_write(self, name: str) -> bool:
        return name.rpartition("/")[2] in self._by_writers

    def append_to(self, name: str) -> bool:
        return any(_fits(name.split("/"), *each) for each in self._appended)

    def _add(self, path: str, use: str, writes: bool) -> None:
        pattern = re.sub(r"(?<![^/])(?=\.\w)", "*", _UNKNOWN.sub("*", path.replace("\\", "/")))
        # Drop parts such as f"{count}s", which have too little fixed text to identify a file.
        parts = [part for part in pattern.split("/") if re.search(r"[\w.-]{2}\w" if "*" in part else r"\w", part)]
        if not parts or len(parts[-1]) > _LONGEST:
            self.lists_any_folder |= use == "list"
            return
        # An unknown folder name is taken to lie above the agent's folder, and is ignored.
        way, leaf = frozenset(self._folders.intersection(parts[:-1])), parts[-1]
        if use == "append":
            self._appended.add((way, leaf))
        elif "*" in leaf:
            self._wild.add((way, leaf))
        else:
            self._literal.setdefault(leaf, set()).add(way)
            self._by_writers |= {leaf} if writes else set()


def _fits(parts: list[str], way: frozenset[str], leaf: str) -> bool:
    return way <= {*parts} and any(fnmatchcase(part, leaf) for part in parts)


def _paths(name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yields each path in a file with its use: "list", "append", or "" if that is unknown."""
    if name.endswith(".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass  # It may be for a later Python, so it is read as any other language is.
        else:
            yield from _paths_in_python(tree)
            return
    values = [quoted or bare for quoted, bare in _VALUE_IN_TEXT.findall(text)]
    yield from ((path, "") for path in [*values, *_PATH_IN_TEXT.findall(text)])


def _paths_in_python(tree: ast.Module) -> Iterator[tuple[str, str]]:
    nodes = list(ast.walk(tree))
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    stores.update(node.arg for node in nodes if isinstance(node, ast.arg))
    values: dict[str, ast.expr] = {}
    # Nodes that are not paths by themselves: docstrings, subscript keys, and the parts of a longer path.
    passed: set[ast.AST] = set()

    def spelled(node: ast.AST, depth: int = 0) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            passed.update([node] if depth and len(node.value) <= _LONGEST else [])
            return node.value[:_LONGEST]
        separator, pieces = _pieces(node, values) if depth < _MAX_DEPTH else ("", [])
        passed.update([node] if depth and pieces else [])
        return separator.join(spelled(each, depth + 1) for each in pieces)[-_LONGEST:] if pieces else "*"

    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=variable)]) | ast.AnnAssign(target=ast.Name(id=variable)):
                values |= {variable: node.value} if node.value and stores[variable] == 1 else {}
            case ast.Expr(value=ast.Constant() as constant) | ast.Subscript(slice=ast.Constant() as constant):
                passed.add(constant)
    # A variable's value also counts as a whole path, because another module may import it.
    whole = set(values.values())
    for node in nodes:
        if isinstance(node, ast.Call) and (called := _called(node)):
            subjects = [*([node.func.value] if isinstance(node.func, ast.Attribute) else []), *node.args[:1]]
            given = (*node.args, *(keyword.value for keyword in node.keywords))
            appends = any(isinstance(each, ast.Constant) and each.value in _APPENDING for each in given)
            if called in _LISTINGS:
                yield "/".join(map(spelled, subjects)), "list"
            elif called.endswith("FileHandler") or (appends and called in ("open", "to_csv")):
                yield from ((path, "append") for path in map(spelled, subjects) if path not in _APPENDING)
        is_path = isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Call)
        if is_path and (node not in passed or node in whole):
            path = spelled(node)
            # A query or a command line holds its paths among other words.
            text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else path
            yield from ((each, "") for each in [path, *_PATH_IN_TEXT.findall(re.sub(r"\{\w*\}|%s", "*", text))])


def _pieces(node: ast.AST, values: dict[str, ast.expr]) -> tuple[str, list[ast.expr]]:
    """The separator and the pieces that an expression joins into a path."""
    match node:
        case ast.Name(id=variable) if variable in values:
            return "", [values[variable]]
        case ast.FormattedValue(value=value):
            return "", [value]
        case ast.JoinedStr(values=pieces):
            return "", pieces
        case ast.BinOp(op=ast.Div() | ast.Add() as operator):
            return "/" * isinstance(operator, ast.Div), [node.left, node.right]
        case ast.Call(func=ast.Attribute(value=owner)) if _called(node) in _JOINS:
            return "/", [owner, *node.args]
        case ast.Call() if _called(node) in _JOINS:
            return "/", node.args
    return "", []


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", "") or getattr(call.func, "id", "")
