"""Keeping the agent's code and its versions from contradicting each other unnoticed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from burnish.agents.source import AgentSource
from burnish.core.candidate import MAIN, descriptions_in, marker, split, trimmed
from burnish.core.config import Config
from burnish.core.errors import ConflictError, InputError
from burnish.core.progress import log
from burnish.core.store import Store
from burnish.core.tools import ToolSignature, unread_description
from burnish.release import in_code
from burnish.release.registry import Registry

_WAYS_OUT = "make it live with `burnish prompt set FILE` or test it with `burnish gate FILE --publish`."


@dataclass(frozen=True)
class CodeEdits:
    config: Config
    source: AgentSource
    registry: Registry
    store: Store
    tools_under: Callable[[str], Sequence[ToolSignature]]
    """Lists the tools of the agent with a prompt. It connects to toolsets, so only a tool's section calls for it."""

    def require_none(self, incoming: str | None) -> None:
        """People edit instructions in the agent's code. A release would drop such an edit, or already overrides it."""
        module, has_file = self.config.agent_module, self.config.prompts_path is not None
        if self.source.gives_sections_to_the_root:
            raise InputError(
                f"{module} gives a prompt with sub-agents' sections to its root agent, so in production the "
                "sub-agents would not get them. Use burnish.serve, as docs/sub-agents.md shows."
            )
        known = [split(text) for text in filter(None, [incoming, *(each.text for each in self.registry.versions())])]

        def is_known(part: str, text: str) -> bool:
            return any(part in parts and trimmed(parts[part]) == trimmed(text) for parts in known)

        if not has_file and (own := self.source.instruction) and not is_known(MAIN, split(own)[MAIN]):
            raise ConflictError(
                f"The instruction in {module} is not a version that Burnish knows. Save it in a file, and {_WAYS_OUT}"
            )
        live, seen = self.registry.live().text, in_code.last_seen(self.store)
        for name, text in self.source.team(live).in_code.items():
            # Beside a prompt's file, the code may never have held more than a stand-in.
            unedited = seen[name] == text if name in seen else has_file
            if name in split(live) and not unedited and not is_known(name, text):
                raise ConflictError(
                    f"The instruction of {name!r} was edited in code, but the live version's section overrides it. "
                    f"Run `burnish prompt show > FILE`, put the edit under `{marker(name)}`, and {_WAYS_OUT}"
                )

    def note(self) -> None:
        """Later edits are told from this, and it is the "before" in the diff of an agent's first section."""
        live, seen = self.registry.live().text, in_code.last_seen(self.store)
        instructions = self.source.team(live).in_code
        # An edit that a section overrides must go on being an edit.
        settled = [name for name in split(live) if name in seen or self.config.prompts_path is None]
        in_code.note(self.store, {name: text for name, text in instructions.items() if name not in settled})

    def unread(self, prompt: str) -> str | None:
        """Why some of the prompt would reach no model, if so."""
        tools = self.tools_under(prompt) if descriptions_in(split(prompt)) else ()
        return self.source.team(prompt).unread() or unread_description(prompt, tools)

    def require_read(self, prompt: str, origin: object) -> None:
        """Refuses a prompt with text that would reach no agent."""
        sections, team = split(prompt, origin), self.source.team(prompt)
        if unread := self.unread(prompt):
            raise InputError(f"{origin}: {unread}")
        for name in split(self.registry.live().text):
            if name in team.in_code and name not in sections:
                log.warning("%s has no section for %s, which goes back to the instruction in its code.", origin, name)
