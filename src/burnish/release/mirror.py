"""The file that mirrors the live prompt, so that a release shows up in `git diff`."""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from burnish.core.candidate import describes_tools, split
from burnish.core.errors import ConflictError, InputError, describe
from burnish.core.files import read_text, write_atomically
from burnish.core.progress import log
from burnish.release.registry import PromptVersion, Registry


@dataclass(frozen=True)
class Mirror:
    """A text file, or a Python file that assigns the prompt and its version to variables."""

    path: Path
    prompt_variable: str
    version_variable: str

    def read(self) -> tuple[str, int]:
        """The prompt, and the version that the file gives it or else 1."""
        prompt, version = self._read()
        # Reject malformed sections now. As a version, such a prompt could be neither run nor replaced.
        split(prompt, self.path)
        return prompt, version

    def _read(self) -> tuple[str, int]:
        source = read_text(self.path)
        if self.path.suffix != ".py":
            return source, 1
        names: dict[str, Any] = {"__file__": str(self.path)}
        try:
            exec(compile(source, self.path, "exec"), names)
        except Exception as error:
            raise InputError(f"{self.path}: {describe(error)}") from error
        prompt, version = names.get(self.prompt_variable), str(names.get(self.version_variable, ""))
        if not isinstance(prompt, str) or not prompt.strip():
            raise InputError(f"{self.path}: expected the prompt as a string in {self.prompt_variable}.")
        return prompt, int(version) if version.isdecimal() else 1

    def write(self, prompt: str, version: int) -> None:
        if self.path.suffix != ".py":
            write_atomically(self.path, prompt.encode())
            return
        lines = "".join(f"    {line!r}\n" for line in prompt.splitlines(keepends=True))
        source = read_text(self.path).encode() if self.path.exists() else b""
        source = _assign(source, self.prompt_variable, f"(\n{lines})")
        write_atomically(self.path, _assign(source, self.version_variable, str(version)))

    def require_unedited(self, registry: Registry, incoming: str | None) -> None:
        """Raises if the file holds text that was never a version. An older version just means an older checkout."""
        if self._is_edited(registry, incoming):
            raise ConflictError(
                f"{self.path} has an edit that is not in the registry. Make it live with "
                f"`burnish prompt set {self.path}`, test it with `burnish gate {self.path}`, or undo it."
            )

    def publish(self, registry: Registry) -> None:
        self.require_unedited(registry, None)
        live = registry.live()
        current = (self._as_read(live.text), live.version if self.path.suffix == ".py" else 1)
        if not self.path.exists() or self.read() != current:
            self.write(live.text, live.version)
            if describes_tools(live.text):
                log.warning(
                    "%s has tools' descriptions, which only burnish.serve gives to the tools. Code that passes "
                    "the whole file to a model would show them as part of the instruction.",
                    self.path.name,
                )

    def make_way(self, registry: Registry, incoming: PromptVersion) -> None:
        if self._is_edited(registry, incoming.text):
            registry.keep(self.path.name, self.path.read_bytes())
            self.write(incoming.text, incoming.version)

    def _is_edited(self, registry: Registry, incoming: str | None) -> bool:
        if not self.path.exists():
            return False
        text, _ = self.read()
        return text != incoming and all(text != self._as_read(version.text) for version in registry.versions())

    def _as_read(self, prompt: str) -> str:
        """The prompt as it would be read back. A text file loses its byte order mark and gets Unix line ends."""
        if self.path.suffix == ".py":
            return prompt
        return prompt.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _assign(source: bytes, name: str, literal: str) -> bytes:
    """Replaces the last statement that sets `name`, or adds one, and leaves the rest of the file as it is."""
    assignment = f"{name} = {literal}".encode()
    for statement in reversed(ast.parse(source).body):
        stored = [
            node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        ]
        if name not in stored:
            continue
        if stored != [name] or not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            break
        assert statement.end_lineno
        assert statement.end_col_offset is not None
        lines = source.splitlines(keepends=True)
        before = b"".join(lines[: statement.lineno - 1]) + lines[statement.lineno - 1][: statement.col_offset]
        after = lines[statement.end_lineno - 1][statement.end_col_offset :] + b"".join(lines[statement.end_lineno :])
        return before + assignment + after
    return (source.rstrip(b"\n") + b"\n" + assignment + b"\n").lstrip(b"\n")
