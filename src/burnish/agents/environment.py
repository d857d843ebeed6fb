"""What answers a tool call in evaluation: the owner's sandbox, the tool if it only reads, a recording, or nothing.

It keeps evaluation free of side effects, and placeholders away from live tools.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from burnish.agents.sandbox import StandIns
from burnish.cases.case import LoggedStep
from burnish.core.records import canonical_json
from burnish.core.session import ToolCall
from burnish.privacy import Redactor, placeholders
from burnish.scoring.contracts.checks import WHEN_A_TOOL_RUNS


class Environment:
    """Decides what answers each tool call in one run."""

    def __init__(
        self,
        read_only: Collection[str],
        recorded: Sequence[ToolCall],
        redactor: Redactor | None,
        state: Any,
        logged: LoggedStep | None = None,
        sandbox: StandIns | None = None,
    ) -> None:
        """`logged` is given for a step of a logged conversation."""
        self.read_only = read_only
        self.state = state
        self._recorded = [call for call in recorded if not call.built_in]
        self._redactor = redactor
        self.logged = logged
        self.sandbox = sandbox
        self._state_is_redacted = bool(placeholders(state))
        self._shown: set[str] = set()

    def note(self, shown: Any) -> None:
        """Remembers the placeholders that a model is shown, so that they are recognised if it misspells one."""
        self._shown |= placeholders(shown)

    def may_run(self, call: ToolCall, reads_state: bool = False) -> bool:
        if call.built_in or call.name not in self.read_only or (reads_state and self._state_is_redacted):
            return False
        if self.sandbox and call.name in self.sandbox:
            return False
        # After the logged conversation's writes, a live tool would show what had not yet happened.
        if self.logged and self.logged.changed_records and not reads_state and self.recording(call):
            return False
        return not self.holds_placeholder(call)

    def holds_placeholder(self, call: ToolCall) -> bool:
        return bool(placeholders(self._respelt(call.args)))

    def recording(self, call: ToolCall) -> ToolCall | None:
        # A recorded write would not change the sandbox's records.
        if (self.logged or self.sandbox) and call.name not in self.read_only:
            return None
        wanted = self._comparable(call)
        return next((old for old in self._recorded if old.name == call.name and self._comparable(old) == wanted), None)

    def _comparable(self, call: ToolCall) -> str:
        """The call's arguments, redacted, because a logged recording has placeholders for the real values."""
        # The placeholders already shown help the redactor to recognise a name that has no other clue.
        args, _ = self._redactor.value([call.args, sorted(self._shown)]) if self._redactor else (call.args, None)
        return self._respelt(args)

    def _respelt(self, args: Any) -> str:
        """The arguments as JSON, placeholders repaired. A model may drop brackets or the kind, or change case."""
        text = canonical_json(args)
        for placeholder in self._shown:
            kind, _, letters = placeholder.strip("[]").rpartition("_")
            text = re.sub(rf"\[?(?:{kind}[ _-]?)?{letters}\]?", placeholder, text, flags=re.IGNORECASE)
        return text


def withheld_note(names: Sequence[str]) -> list[str]:
    """`names` has a tool's name for each call that was withheld."""
    if not names:
        return []
    calls = f"{len(names)} calls to {', '.join(sorted(set(names)))}"
    return [f"{calls} were not run, and could not be scored. {WHEN_A_TOOL_RUNS}"]
