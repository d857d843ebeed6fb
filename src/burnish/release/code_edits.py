"""Detects edits to instructions in the agent's code that conflict with the versions in the registry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from burnish.agents.source import AgentSource
from burnish.core.candidate import (
    MAIN,
    describes_tools,
    marker,
    split,
    title,
    tool_key,
    tool_name,
    trimmed,
)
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
    own_tools: Callable[[], Sequence[ToolSignature]]
    """The tools with the descriptions that the code gives them. Calling it connects to the agent's toolsets."""

    def require_none(self, incoming: str | None) -> None:
        """Raises if an instruction was edited in code, and a release would drop the edit or already overrides it."""
        module, has_file = self.config.agent_module, self.config.prompts_path is not None
        self.registry.require_plain_meaning()
        if self.source.gives_sections_to_the_root:
            raise InputError(
                f"{module} gives a prompt with sections to its root agent, so in production the tools and "
                "the sub-agents would not get them. Use burnish.serve, as docs/releases.md shows, or reword a line "
                "that only looks like a marker."
            )
        known = [split(text) for text in filter(None, [incoming, *(each.text for each in self.registry.versions())])]

        def is_known(part: str, text: str) -> bool:
            return any(part in parts and trimmed(parts[part]) == trimmed(text) for parts in known)

        if not has_file and (own := self.source.instruction) and not is_known(MAIN, split(own)[MAIN]):
            raise ConflictError(
                f"The instruction in {module} is not a version that Burnish knows. Save it in a file, and {_WAYS_OUT}"
            )
        live, seen = self.registry.live().text, in_code.last_seen(self.store)
        for key, text in self._in_code(describes_tools(live) and not self._has_logged_tools).items():
            unedited = seen[key] == text if key in seen else not self._started_from_code(key)
            if key in split(live) and not unedited and not is_known(key, text):
                raise ConflictError(
                    f"The {title(key)} was edited in code, but the live version's section overrides it. "
                    f"Run `burnish prompt show > FILE`, put the edit under `{marker(key)}`, and {_WAYS_OUT}"
                )

    def note(self, with_tools: bool = True) -> None:
        """Records the texts in code, to detect later edits and to show what a part's first section replaces."""
        live, seen = self.registry.live().text, in_code.last_seen(self.store)
        # Parts that the live version overrides keep their old record, so that an edit to one is still detected.
        settled = [key for key in split(live) if key in seen or self._started_from_code(key)]
        in_code.note(self.store, {key: text for key, text in self._in_code(with_tools).items() if key not in settled})

    def unread(self, prompt: str) -> str | None:
        """Why some of the prompt would reach no model, if so."""
        tools = self.own_tools() if describes_tools(prompt) else ()
        # Before the first cycle, no log has said what the tools are.
        stray = None if self._has_logged_tools and not tools else unread_description(prompt, tools)
        return self.source.team(prompt).unread() or stray

    def require_read(self, prompt: str, origin: object) -> None:
        """Refuses a prompt with text that would reach no model."""
        sections, team = split(prompt, origin), self.source.team(prompt)
        if unread := self.unread(prompt):
            raise InputError(f"{origin}: {unread}")
        for key in split(self.registry.live().text):
            if (tool_name(key) or key in team.in_code) and key not in sections:
                name, kind = tool_name(key) or key, "description" if tool_name(key) else "instruction"
                log.warning("%s has no section for %s, which goes back to the %s in its code.", origin, name, kind)

    @property
    def reads_the_file(self) -> bool:
        """Whether the agent's module takes its instruction from prompts_path, and so can serve no description."""
        own = self.source.instruction if self.config.prompts_path else None
        mains = (split(each.text)[MAIN].strip() for each in self.registry.versions())
        return own is not None and any(main and main in own for main in mains)

    def _in_code(self, with_tools: bool) -> dict[str, str]:
        descriptions = {tool_key(tool.name): tool.description for tool in self.own_tools()} if with_tools else {}
        return self.source.team(self.registry.live().text).in_code | descriptions

    def _started_from_code(self, key: str) -> bool:
        """Whether version 1 took this part from the code. With a prompt file, the code's text may be a placeholder."""
        return self.config.prompts_path is None and not tool_name(key)

    @property
    def _has_logged_tools(self) -> bool:
        """Whether the tools are known only from logs, which show the served description and not the code's."""
        return not (self.config.agent_module or self.config.tools_path)
