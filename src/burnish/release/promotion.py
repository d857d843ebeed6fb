"""From a passed gate to the live prompt: at once, by a person's approval, or through a canary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from burnish.core.candidate import describes_tools
from burnish.core.config import CanarySettings
from burnish.core.errors import ConflictError, InputError, ServiceError
from burnish.core.progress import log
from burnish.core.records import Stored, digest
from burnish.gate.record import Binding, GateRecord, GateSummary
from burnish.release.history import CYCLE_AUTHOR, Action, Contender, Entry, History
from burnish.release.plan import Flow, Plan, canary_entry, plan_of
from burnish.release.registry import Registry

PromotionOutcome = Literal["promoted", "awaiting_approval", "canary", "blocked"]
_OUTCOMES: dict[Action, PromotionOutcome] = {"release": "promoted", "hold": "awaiting_approval", "canary": "canary"}
NEEDS_A_PERSON = "This change may not go live unattended."
_UNSERVED = (
    "It describes a tool. An agent that reads the prompt's file itself would take that for part of its instruction, "
    "so see that yours uses burnish.serve before you approve."
)


class Promotion(Stored):
    outcome: PromotionOutcome
    """`blocked`: the prompt, the cases or the models changed during the gate, or there is no room. Nothing changed."""
    version: int | None
    """The candidate's version. It is live only if promoted."""
    reasons: list[str]


@dataclass(frozen=True)
class Promoter:
    """Each action is one append to the history, so it is safe to repeat and to crash in."""

    registry: Registry
    mode: Literal["auto", "approve", "canary"]
    canary: CanarySettings
    serves_descriptions: Callable[[], bool] = lambda: True
    flow: Callable[[], Flow | None] = lambda: None

    def require_room(self, candidate: str) -> None:
        """Raises if this prompt would be blocked whatever the gate says. Call it before paying for the gate."""
        if pending := self.registry.state().pending:
            raise ConflictError(f"{pending} There is one candidate at a time.")
        if self.registry.rejected(candidate):
            raise ConflictError(
                "This prompt was rolled back or rejected before. To overrule that, use `burnish prompt set`."
            )

    def promote(
        self,
        candidate: str,
        gate: GateRecord,
        current: Binding,
        author: str,
        occasion: str = "",
        needs_a_person: bool = False,
    ) -> Promotion:
        """`current` describes the models, judge and cases as they are now.

        A repeat reports what the first try did. Another `occasion` makes it a new proposal.
        """
        proposal = digest([author, gate.summary(), occasion])[:32]

        def earlier(history: History) -> Entry | None:
            # A cycle proposes once, and may have done so with a record of an earlier format.
            is_cycle = author.startswith(CYCLE_AUTHOR)
            proposals = (entry for entry in history.entries if entry.proposal and entry.author == author)
            return next((entry for entry in proposals if is_cycle or entry.proposal == proposal), None)

        def decide(history: History) -> list[Entry]:
            if earlier(history):
                return []
            self._require_valid(history, candidate, gate, current)
            action, reason = self._way_in(history, needs_a_person)
            if describes_tools(candidate) and not self.serves_descriptions():
                action, reason = "hold", _UNSERVED
            plan = Plan.of(self.canary, self.flow()) if action == "canary" else None
            entry = Entry(
                action=action,
                version=self.registry.add(candidate, history, author, gate.summary()),
                author=author,
                reason=f"{passed_with(gate)} {plan.words if plan else reason}".strip(),
                proposal=proposal,
            )
            return [canary_entry(self.registry.store, plan, entry) if plan else entry]

        refusal, is_first_try = "", False
        try:
            is_first_try = bool(self.registry.append(decide))
        except ConflictError as error:
            refusal = str(error)
        # Look even after a refusal, because a concurrent duplicate of this call may have caused it.
        if entry := earlier(self.registry.history()):
            return Promotion(
                outcome=_OUTCOMES[entry.action], version=entry.version, reasons=self._finish(entry, is_first_try)
            )
        return Promotion(outcome="blocked", version=None, reasons=[refusal])

    def undecided(self) -> Contender:
        """The candidate that a person can approve or reject."""
        history = self.registry.history()
        if candidate := history.state.candidate:
            return candidate
        last = next((entry for entry in reversed(history.entries) if entry.proposal), None)
        voids = [entry for entry in history.entries if last and (entry.action, entry.version) == ("void", last.version)]
        why = f" Version {voids[0].version} is void: {voids[0].author}'s {voids[0].reason}" if voids else ""
        raise InputError(f"No candidate awaits approval. Version {history.state.live} is live.{why}")

    def approve(self, version: int, author: str, reason: str = "") -> None:
        self.registry.require_unedited_copies(self.registry.get(version).text)
        self._decide(Entry(action="approve", version=version, author=author, reason=reason))
        self.registry.sync_copies()

    def reject(self, version: int, author: str, reason: str = "") -> None:
        self._decide(Entry(action="reject", version=version, author=author, reason=reason))

    def pause(self, author: str, reason: str = "") -> None:
        def decide(history: History) -> list[Entry]:
            state = history.state
            return [] if state.paused else [Entry(action="pause", version=state.live, author=author, reason=reason)]

        self.registry.append(decide)

    def resume(self, author: str, reason: str = "") -> None:
        def decide(history: History) -> list[Entry]:
            state, waiting = history.state, history.state.candidate
            entries = [Entry(action="resume", version=state.live, author=author, reason=reason)]
            if state.paused and waiting and waiting.canary:
                # The canary starts afresh, because sessions from the pause had no canary beside them and cannot be its
                # control.
                entries.append(self._afresh(waiting, self.flow(), author, "after the pause"))
            return entries if state.paused else []

        self.registry.append(decide)

    def narrow(self, canary: Contender, flow: Flow, author: str) -> None:
        """Starts a canary again, with the share that this flow calls for."""
        self.registry.append(
            lambda history: (
                [self._afresh(canary, flow, author, "at a higher volume")] if history.state.canary == canary else []
            )
        )

    def _afresh(self, canary: Contender, flow: Flow | None, author: str, when: str) -> Entry:
        plan = Plan.of(plan_of(self.registry.store, canary).asked, flow)
        reason = f"It starts afresh {when}. {plan.words}"
        return canary_entry(
            self.registry.store, plan, Entry(action="canary", version=canary.version, author=author, reason=reason)
        )

    def catch_up(self, raise_outage: bool = False) -> list[str]:
        """Brings the copies up to the live version. What prevents that is logged as a failure, and returned."""
        try:
            self.registry.sync_copies()
        except (ConflictError, ServiceError) as error:
            if raise_outage and isinstance(error, ServiceError):
                raise
            log.error("%s", error, extra={"event": "cycle_failed"})
            return [str(error)]
        return []

    def _decide(self, decision: Entry) -> None:
        def decide(history: History) -> list[Entry]:
            if (candidate := history.state.candidate) and candidate.version == decision.version:
                return [decision]
            if any((entry.action, entry.version) == (decision.action, decision.version) for entry in history.entries):
                return []
            raise ConflictError(f"Version {decision.version} is no longer a candidate. See: burnish prompt history")

        self.registry.append(decide)

    def _require_valid(self, history: History, candidate: str, gate: GateRecord, current: Binding) -> None:
        live = self.registry.load(history.state.live)
        if digest(live.text) != gate.binding.incumbent:
            raise ConflictError(f"Version {live.version} went live while the gate ran, so nothing was released.")
        # This is checked second, because a person's new prompt also changes the standard, and with it the binding.
        if gate.outcome != "promote" or gate.binding != current or gate.binding.candidate != digest(candidate):
            raise ConflictError("The gate did not approve this prompt with these models, judge and cases.")
        self.require_room(candidate)
        self.registry.require_unedited_copies(candidate)

    def _way_in(self, history: History, needs_a_person: bool) -> tuple[Action, str]:
        if history.state.paused:
            return "hold", "Burnish is paused, so a person decides."
        if needs_a_person:
            return "hold", NEEDS_A_PERSON
        if lost := self.registry.unreadable_rejected():
            return "hold", (
                f"It could be version {lost[0]}, which was turned down and cannot be read. "
                "Restore that file, or run `burnish recover`."
            )
        if self.mode == "canary":
            return "canary", ""
        return ("hold" if self.mode == "approve" else "release"), ""

    def _finish(self, entry: Entry, is_first_try: bool) -> list[str]:
        """Brings the copies up to date, and returns what a person should know beyond the outcome."""
        state = self.registry.state()
        if state.pending and state.candidate and state.candidate.version == entry.version:
            unserved = [_UNSERVED] if entry.reason.endswith(_UNSERVED) else []
            return [state.pending, *unserved, *(["Burnish is paused."] if state.paused else [])]
        if state.live != entry.version:
            return [f"Version {entry.version} has since been replaced or ended, and that stands."]
        # An outage is worth one more try. After that it must not hide that the version is live.
        return self.catch_up(raise_outage=is_first_try)


def why_it_is_held(candidate: Contender, gate: GateSummary | None) -> str:
    """The history's reason, without the gate's figures. It is empty if only the config asks for approval."""
    return candidate.reason.removeprefix(passed_with(gate) if gate else "").strip()


def passed_with(gate: GateSummary) -> str:
    """The gate's result in numbers. A webhook posts this, so the reasons, which can quote a user, are left out."""
    if gate.before.value is None or gate.after.value is None:
        return "It passed the gate."
    return f"It passed the gate: {gate.before.value:.0%} to {gate.after.value:.0%} on {gate.after.scored} cases."
