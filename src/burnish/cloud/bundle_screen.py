"""Whether a file ships, given its name, its content, and what the agent's code and its owner say of it."""

import json
import os
import re
from pathlib import Path

from pathspec import GitIgnoreSpec

from burnish.cloud.bundle_contents import GLANCE, MAX_BYTES, SOURCE_SUFFIXES, Objection, Weight, objection
from burnish.cloud.bundle_mentions import Mentions
from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.core.text import printable

_SECRET_NAME = re.compile(
    r".*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore)|.*\.env\.(?!py$).*|id_(rsa|dsa|ecdsa|ed25519).*|credentials"
    r"|(.*credentials?|(.*[-_.])?secrets?([-_.].*)?|tokens?|service[-_]?account.*)\.(json|ya?ml|toml|ini|txt|pickle)",
    re.IGNORECASE,
)
_LOG_NAME = re.compile(r".*\.(log|har)([.-].*)?|nohup\.out|(.*/)?(logs?|traces|transcripts)/.*", re.IGNORECASE)
_SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf")
_LARGEST_SOURCE = 2**20


class Screen:
    def __init__(
        self,
        folder: Path,
        files: dict[str, Path],
        named: set[str],
        links: list[str],
        wanted: list[str],
        config: Config,
        config_name: str,
    ):
        """`named` are the files that the config calls for, and `wanted` the lines after ! in .gcloudignore."""
        self._folder, self._named = folder, named
        self._has_agent = bool(config.agent_module)
        self.targets = {name: Path(os.path.realpath(folder / name)) for name in links}
        self._vouched = {line.removeprefix("/") for line in wanted}
        self._wanted = GitIgnoreSpec.from_lines(wanted)
        texts = {
            name: path.read_text("utf-8-sig", "replace")
            for name, path in files.items()
            if name not in self.targets
            and _may_name_files(name, path)
            # With no agent, the settings in the folder are another program's.
            and (self._has_agent or path.suffix in SOURCE_SUFFIXES)
        }
        # Only the config's session_state can name files. Its app_name and outcome_signal often match a log's name.
        texts[config_name] = json.dumps(config.session_state if self._has_agent else {})
        self._mentions = Mentions(texts, {part for name in files for part in name.split("/")[:-1]} | {*links})

    def reason_against(self, name: str, path: Path, limit: int) -> str | None:
        """Why a file is left out, or None if it ships. Raises if the agent may need it, so that the owner chooses."""
        is_named, is_vouched = name in self._named, name in self._vouched
        is_needed = is_named or path.suffix == ".py"
        if not is_named and _SECRET_NAME.fullmatch(path.name):
            return "is named like a secret"
        if not is_needed and not is_vouched and _LOG_NAME.fullmatch(name):
            return "is named like a log"
        if not (self._has_agent or is_needed or self._is_asked_for(name)):
            return "is named neither in the config nor by the scorers or the sandbox"
        if name in self.targets:
            return None
        found = objection(path, name, may_be_a_log=not is_named, limit=limit)
        if not is_needed and self._mentions.append_to(name) and (not found or found.weight < Weight.SURE):
            found = Objection("may be a log, since the agent appends to it")
        if not found:
            return None
        if is_vouched and found.weight < Weight.FINAL:
            if found.weight == Weight.SURE and limit == MAX_BYTES:
                log.warning("%s ships because .gcloudignore says so, though it %s.", printable(name), found.reason)
            return None
        names = self._names_of(name)
        # A notebook counts only if the code names it, not if it merely lies in a folder that the code reads.
        is_reached = any(map(self._mentions.name if path.suffix == ".ipynb" else self._mentions.reach, names))
        if found.weight == Weight.TABLE:
            may_be_opened = is_reached or self._mentions.name(path.stem) or self._mentions.lists_any_folder
            return None if may_be_opened or self._wanted.match_file(name) else found.reason
        is_read = any(map(self._mentions.name, names)) and not any(map(self._mentions.may_write, names))
        if found.weight == Weight.DOUBT and is_read:
            return None
        if is_needed or (is_reached and found.weight < Weight.FINAL):
            use = "The agent's code names it, its folder or a pattern that fits it."
            move = "Move the key to Secret Manager." if "holds a key" in found.reason else use
            leave = "" if is_named else " To leave the file out, list it in .gcloudignore."
            ship = f" To ship it as it is, add the line !{name} to .gcloudignore." * (found.weight < Weight.FINAL)
            raise InputError(f"{path} {found.reason}. {move}{leave}{ship}")
        return found.reason

    def _is_asked_for(self, name: str) -> bool:
        is_reached = any(map(self._mentions.reach, self._names_of(name)))
        return is_reached or self._mentions.name(Path(name).stem) or self._wanted.match_file(name)

    def _names_of(self, name: str) -> list[str]:
        """The file's own name, and the names that it has through links."""
        path = self._folder / name
        links = {link: target for link, target in self.targets.items() if path.is_relative_to(target)}
        return [name, *((link / path.relative_to(target)).as_posix() for link, target in links.items())]


def _may_name_files(name: str, path: Path) -> bool:
    if path.suffix in SOURCE_SUFFIXES:
        return path.stat().st_size <= _LARGEST_SOURCE
    # Paths in a file that looks like a log are ignored.
    is_settings = path.suffix in _SETTINGS_SUFFIXES and path.stat().st_size <= 4 * GLANCE
    return is_settings and not objection(path, name, limit=GLANCE)
