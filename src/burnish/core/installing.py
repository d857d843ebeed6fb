"""Builds the command that adds an extra to this installation. Burnish is on no index, so it names the origin."""

import json
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit


def install_command(extra: str) -> str:
    try:
        installed = metadata.distribution("burnish")
    except metadata.PackageNotFoundError:
        return shlex.join([sys.executable, "-m", "pip", "install", f"/path/to/burnish[{extra}]"])
    # An environment that uv made has no pip.
    by_uv = (installed.read_text("INSTALLER") or "").strip() == "uv"
    installer = (
        ["uv", "pip", "install", "--python", sys.executable] if by_uv else [sys.executable, "-m", "pip", "install"]
    )
    return shlex.join([*installer, *(_from_its_origin(installed, extra) or _requirements(installed, extra))])


def _from_its_origin(installed: metadata.Distribution, extra: str) -> list[str]:
    """Arguments that install the extra from where Burnish came from. Empty if that is unknown or gone."""
    from urllib.request import url2pathname

    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        return []
    inside = origin.get("subdirectory", "")
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path))
        if not path.exists():
            return []
        if "vcs_info" not in origin:
            return [*(["-e"] if origin.get("dir_info", {}).get("editable") else []), f"{path / inside}[{extra}]"]
    if checkout := origin.get("vcs_info"):
        # The same commit, so that adding an extra does not change Burnish.
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    return [f"burnish[{extra}] @ {url}" + (f"#subdirectory={inside}" if inside else "")]


def _requirements(installed: metadata.Distribution, extra: str) -> list[str]:
    marker = re.compile(rf"extra == ['\"]{re.escape(extra)}['\"]")
    return [line.partition(";")[0].strip() for line in installed.requires or [] if marker.search(line)]
