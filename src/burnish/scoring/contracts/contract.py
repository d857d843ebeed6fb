"""prompt_eval.json, and which of its contracts applies."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, model_validator

from burnish.cases.checks import Checks, Count
from burnish.core.config import Name, OptionalName
from burnish.core.errors import InputError
from burnish.core.files import read_json
from burnish.core.records import Authored, Stored, parse, without_schema
from burnish.core.session import CONTROL_TOOLS
from burnish.core.text import flatten

DEFAULT_FILE = Path("prompt_eval.json")
MAX_CONTRACTS = 1000
_VERSION = re.compile(r"v?([0-9]{1,18})(?:\.0)?", re.IGNORECASE)


class Expectations(Checks):
    @model_validator(mode="after")
    def _can_be_met_and_broken(self) -> "Expectations":
        if not self.stated:
            raise ValueError(f"there is nothing to check; give at least one of {', '.join(type(self).model_fields)}")
        needed = {"required_tools": self.required_tools, "tool_order": self.tool_order}
        for key, names in (needed | {"forbidden_tools": self.forbidden_tools}).items():
            if joined := [name for name in names if "," in name]:
                raise ValueError(f"{key}: {joined[0]!r} is not one tool's name; write a list with an item for each")
        for key, names in needed.items():
            if both := [name for name in names if name in self.forbidden_tools]:
                raise ValueError(f"{both[0]!r} is in both {key} and forbidden_tools")
        wanted = {text: flatten(text) for text in self.contains}
        for banned in self.not_contains:
            folded = flatten(banned)
            if clash := [text for text in wanted if folded in wanted[text]]:
                raise ValueError(f"contains asks for {clash[0]!r}, and not_contains rules out {banned!r}")
        if self.max_tool_calls is not None:
            if (self.min_tool_calls or 0) > self.max_tool_calls:
                raise ValueError(
                    f"min_tool_calls ({self.min_tool_calls}) is above max_tool_calls ({self.max_tool_calls})"
                )
            calls = [*self.tool_order, *set(self.required_tools).difference(self.tool_order)]
            if (count := counted_calls(calls)) > self.max_tool_calls:
                keys = " and ".join(key for key, names in needed.items() if names)
                raise ValueError(f"max_tool_calls ({self.max_tool_calls}) is below the {count} needed for {keys}")
        return self


def counted_calls(names: Iterable[str]) -> int:
    """Counts tool calls. Hand-overs between agents are left out, although frameworks carry them out as calls."""
    return sum(name not in CONTROL_TOOLS for name in names)


class Contract(Authored, Stored):
    """What an agent must do."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    agent_id: Name
    """The agent's name in its traces."""
    version: Count
    """The first version of the agent's prompt that this contract covers."""
    agent_model: OptionalName = None
    """The model for `check live`, as in the config or as provider:model."""
    prompt: Name
    """The user's message."""
    eval: Expectations
    """One or more checks."""

    @model_validator(mode="before")
    @classmethod
    def _accept_a_schema(cls, data: Any) -> Any:
        return without_schema(data) if isinstance(data, dict) else data

    @property
    def name(self) -> str:
        return f"{self.agent_id} v{self.version}"


def default_file(config_folder: Path) -> Path:
    """The contracts file beside the config, if it exists, or else the one in the working folder."""
    beside = config_folder / DEFAULT_FILE
    return beside if beside.exists() else DEFAULT_FILE


def read_contracts(path: Path) -> list[Contract]:
    document = read_json(path)
    entries = document if isinstance(document, list) else [document]
    if not entries:
        raise InputError(f"{path}: the list holds no contract.")
    if len(entries) > MAX_CONTRACTS:
        raise InputError(f"{path}: {len(entries)} contracts are over the limit of {MAX_CONTRACTS}.")
    contracts = []
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries, start=1):
        agent_id = entry.get("agent_id") if isinstance(entry, dict) else None
        named = f" ({agent_id})" if isinstance(agent_id, str) and agent_id.strip() else ""
        contract = parse(Contract, entry, f"{path}, contract {position}{named}")
        if (first := positions.setdefault(contract.name, position)) != position:
            raise InputError(
                f"{path}: contracts {first} and {position} are duplicates: both are {contract.name}. "
                "Give each its own agent_id or version."
            )
        contracts.append(contract)
    return contracts


def contracts_of(contracts: Sequence[Contract], agent_ids: Sequence[str], path: Path) -> list[Contract]:
    """The contracts with any of these ids. Raises InputError if there is none."""
    if found := [contract for contract in contracts if contract.agent_id in agent_ids]:
        return found
    wanted = " or ".join(map(repr, dict.fromkeys(agent_ids)))
    known = ", ".join(sorted({contract.agent_id for contract in contracts}))
    raise InputError(f"{path}: no contract has the agent_id {wanted}. It has contracts for: {known}.")


def newest(contracts: Iterable[Contract]) -> list[Contract]:
    """The newest contract of each agent."""
    return list({each.agent_id: each for each in sorted(contracts, key=lambda each: each.version)}.values())


def in_force(contracts: Sequence[Contract], agent_id: str | None, prompt_version: str | None) -> Contract | None:
    """The agent's newest contract at or below a version of its prompt."""
    own = [contract for contract in contracts if contract.agent_id == agent_id]
    if prompt_version is None:
        # A lone contract that starts at the first version covers the run, whichever version it was.
        return own[0] if len(own) == 1 and own[0].version <= 1 else None
    if not (number := _VERSION.fullmatch(prompt_version.strip())):
        return None
    return next(iter(newest(contract for contract in own if contract.version <= int(number[1]))), None)


def not_replaced(contracts: Sequence[Contract], live_version: int) -> list[Contract]:
    """Leaves out the contracts that are kept only for the traces of earlier prompts."""
    current = {each.agent_id: each.version for each in newest(c for c in contracts if c.version <= live_version)}
    return [contract for contract in contracts if contract.version >= current.get(contract.agent_id, 0)]
