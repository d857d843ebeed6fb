"""Scorers for what a person wrote down: a case's expectations, and a contract. Both use the contracts' checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from burnish.cases.case import Case
from burnish.cases.checks import RUBRIC, Checks
from burnish.core.records import canonical_json
from burnish.core.session import Session, ToolCall
from burnish.core.text import fingerprint, flatten
from burnish.privacy import Redactor, masked, placeholders
from burnish.scoring.code_checks import unsourced_arguments
from burnish.scoring.contracts.checks import CheckedRun, Violation, violations
from burnish.scoring.contracts.contract import Contract
from burnish.scoring.scorer import Context, one_score, steps_under_test
from burnish.scoring.verdict import Score, Source, Verdict


def check_case(case: Case, raw: Session, shown: Session, redactor: Redactor | None, screened: bool) -> Score | None:
    """Applies a case's checks to a run before redaction, since an expected text may be part of a private value.

    `shown` is the run redacted. `screened` says that the model's input was redacted too.
    """
    if not (case.expected_tool or case.stated.keys() - {RUBRIC} or case.expected_changes is not None):
        return None
    if screened and redactor:
        case = redactor.value(case)
    # A placeholder stands for a value that a live tool may have given in full.
    texts = {key: getattr(case, key) for key in ("contains", "not_contains")}
    plain = case.model_copy(update={key: [each for each in texts[key] if not placeholders(each)] for key in texts})
    hidden = Checks(**{key: [each for each in texts[key] if placeholders(each)] for key in texts})
    runs = [CheckedRun(each.model_copy(update={"context_turns": len(case.history)})) for each in (raw, shown)]
    found = [*violations(runs[0], plain).items(), *violations(runs[1], hidden).items()]
    calls = [[step.call for step in steps_under_test(each, case) if step.call] for each in (raw, shown)]
    if unmet := _unmet_call(case, calls[0], calls[1]):
        found.insert(0, ("expected_tool", unmet))
    elif case.expected_tool and any(call.withheld and call.name == case.expected_tool for call in calls[0]):
        # The expected call was withheld, so there is no answer to look for texts in.
        found = [(key, violation) for key, violation in found if violation.proven or key not in texts]
    if raw.changes != case.expected_changes and (wrong := _wrong_changes(case, shown, redactor)):
        found.insert(0, ("expected_changes", wrong))
    score = _score([violation for _, violation in found], "It meets the case's expectations.", "case")
    # The run and the case are redacted with the reason, because they show which of its words are private.
    reason = redactor.value([score.reason, raw, shown, case])[0] if redactor and found else score.reason
    return score.model_copy(update={"reason": reason})


def _unmet_call(case: Case, calls: Sequence[ToolCall], redacted: Sequence[ToolCall]) -> Violation | None:
    if not case.expected_tool:
        return None
    if not (made := [call for call in [*calls, *redacted] if call.name == case.expected_tool]):
        # A read that had no recording may have been on the way to it.
        is_open = any(call.withheld and not call.is_write for call in calls)
        return Violation(f"It did not call {case.expected_tool}.", proven=not is_open)
    wrong = [
        [name for name, value in case.expected_args.items() if not _is_equal(call.args.get(name), value)]
        for call in made
    ]
    if all(wrong):
        name = wrong[0][0]
        given, wanted = canonical_json(made[0].args.get(name)), canonical_json(case.expected_args[name])
        return Violation(
            f"It called {case.expected_tool} with {name}={given}, and the case expects {wanted}.", proven=True
        )
    return None


def _wrong_changes(case: Case, run: Session, redactor: Redactor | None) -> Violation | None:
    if case.expected_changes is None:
        return None
    if run.changes is None:
        return Violation("expected_changes needs a sandbox with a snapshot, and a run that ends.", proven=False)
    if run.changes == case.expected_changes:
        return None
    expected = redactor.value([case.expected_changes, run])[0] if redactor else case.expected_changes
    made, wanted = (canonical_json(each)[:300] if each else "nothing" for each in (run.changes, expected))
    return Violation(f"It changed {made}, and the case expects {wanted}.", proven=True)


def _is_equal(given: Any, wanted: Any) -> bool:
    if isinstance(given, str) and isinstance(wanted, str):
        return flatten(given) == flatten(wanted)
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _score(found: Sequence[Violation], met: str, by: Source) -> Score:
    if proven := [violation for violation in found if violation.proven]:
        return Score.of(False, proven[0].reason, by)
    return Score.of(None, found[0].reason, by) if found else Score.of(True, met, by)


@dataclass(frozen=True)
class CaseExpectations:
    checks_arguments: bool
    """Set when no model judge reads the expected write. Its arguments must then have a source in the session."""
    name = "expectations"

    async def score(self, context: Context) -> Verdict | None:
        if not (case := context.case) or not (score := context.checked):
            return None
        if score.passed and self.checks_arguments and not case.expected_args:
            unsourced = [each for each in unsourced_arguments(context) if each.tool == case.expected_tool]
            if invented := [each for each in unsourced if each.kind == "identifier"]:
                score = Score.of(False, invented[0].text, "case")
            elif unsourced and context.proposed:
                score = Score.of(None, f"{unsourced[0].text} Say what is right in the case's expected_args.", "case")
        return one_score(self.name, score)


@dataclass(frozen=True)
class Contracts:
    """A contract is about one message, so it applies to a session that opens with that message."""

    contracts: Sequence[Contract]
    name = "contract"

    @cached_property
    def _by_message(self) -> dict[str, list[Contract]]:
        found: dict[str, list[Contract]] = {}
        for contract in self.contracts:
            if contract.eval.stated.keys() - {RUBRIC}:
                found.setdefault(fingerprint(masked(contract.prompt)), []).append(contract)
        return found

    async def score(self, context: Context) -> Verdict | None:
        session = context.session
        opening = session.model_copy(update={"turns": session.turns[:1]})
        own = self._by_message.get(fingerprint(masked(opening.turns[0].user)))
        if not own or context.turns[0]:
            return None
        # A session's totals cover all of its turns, so limits are checked only if it has one turn.
        skipped = {"max_model_requests", "max_tokens", "max_latency_ms"} if len(session.turns) > 1 else set()
        hidden = placeholders(opening.turns[0].answer or "")
        texts = [text for contract in own for text in (*contract.eval.contains, *contract.eval.not_contains)]
        # Redaction may have hidden an expected text. A redacted name, as in a greeting, matters only if an expected
        # text is private too.
        if any(not each.startswith("[NAME_") for each in hidden) or (hidden and texts != list(map(masked, texts))):
            skipped |= {"contains", "not_contains"}
        found = [
            Violation(f"The contract {contract.name}: {violation.reason}", violation.proven)
            for contract in own
            for key, violation in violations(CheckedRun(opening), contract.eval).items()
            if key not in skipped
        ]
        return one_score(self.name, _score(found, "It keeps the contract.", "owner"))
