"""Starting a project from an example that ships with Burnish."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from burnish.core.errors import InputError
from burnish.core.files import read_json, shipped

CONFIG = "config.json"


def copy_example(name: str, target: Path) -> Path:
    """Copies the example with its cases, and returns the new config's path. It overwrites nothing."""
    known = sorted(config.parent.name for config in shipped("agent").glob(f"*/{CONFIG}"))
    if name not in known:
        raise InputError(f"There is no example {name!r}. The examples are: {', '.join(known)}")
    source = shipped("agent") / name
    files = {
        place / file.name: file
        for place, folder in ((Path(), source), (Path("eval"), shipped("eval") / name))
        for file in folder.glob("*")
        if file.suffix in (".py", ".txt", ".json", ".jsonl")
    }
    if taken := [target / path for path in files if (target / path).exists()]:
        raise InputError(f"{taken[0]} already exists. Choose an empty folder.")
    for path, file in files.items():
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / path)
    config = read_json(source / CONFIG)
    for key, value in config.items():
        if isinstance(value, str) and value.startswith("../"):
            config[key] = f"eval/{Path(value).name}"
    return _write_config(target, config)


def update_config(folder: Path, changes: Mapping[str, object]) -> None:
    _write_config(folder, read_json(folder / CONFIG) | changes)


def _write_config(folder: Path, config: dict[str, object]) -> Path:
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    return folder / CONFIG
