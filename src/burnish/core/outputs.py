"""The files that a person names for a command to write."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from burnish.core.errors import InputError
from burnish.core.files import write_atomically

_OPENING_BYTES = 4096


@dataclass(frozen=True)
class Output:
    """A kind of output file. Writing one may replace only an earlier file of the same kind."""

    name: str
    opening: str
    """A pattern for how every such file starts."""

    def require_writable(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        """Rejects a path that is an input, another kind of file or unwritable. Call it before anything is spent."""
        target = path.resolve()
        if target in {each.resolve() for each in inputs}:
            raise InputError(
                f"{path}: the {self.name} would overwrite an input, which Burnish never writes. Choose another name."
            )
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a device. The {self.name} needs the name of a file.")
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{path}: {folder} is not a folder that you can write to.")
        if path.exists() and path.stat().st_size:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                if not re.match(self.opening, file.read(_OPENING_BYTES), re.DOTALL):
                    raise InputError(
                        f"{path} exists and is not an earlier {self.name}. Choose another name, or delete it first."
                    )

    def write(self, path: Path, data: bytes, inputs: Iterable[Path] = ()) -> None:
        self.require_writable(path, inputs)
        write_atomically(path, data)
