"""A case, and the files that people write cases in."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from burnish.cases.eval_sets import eval_set_drafts, is_eval_set
from burnish.cases.spreadsheet import spreadsheet_drafts
from burnish.core.config import Name, OptionalName
from burnish.core.errors import InputError
from burnish.core.files import read_json, read_text
from burnish.core.records import Authored, Stored, digest, parse
from burnish.core.session import Session, ToolCall, Turn
from burnish.core.text import fingerprint, gist
from burnish.privacy import Redactor, masked

Role = Annotated[Literal["pinned", "dev", "holdout"], BeforeValidator(lambda role: str(role).strip().lower())]
Texts = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
# A record that holds a case must stay within the 200 levels that pydantic reads back.
_MAX_NESTING = 100


class Case(Authored):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    question: Name
    category: OptionalName = None
    expected_tool: OptionalName = None
    contains: Texts = Field(default_factory=list)
    role: Role = "pinned"
    history: list[Turn] = Field(default_factory=list)
    state: dict[str, Any] = Field(default_factory=dict)
    reference: str | None = None
    notes: str | None = None
    recorded_calls: list[ToolCall] = Field(default_factory=list)
    """Results to replay for tools that may not run."""
    expected_calls: list[ToolCall] = Field(default_factory=list)
    """An ADK eval set's tool trajectory, kept for `golden export`. Only `expected_tool` is checked."""
    stale: bool = False
    """Its tool results have changed, so it has no reference until it is taught again."""
    former_reference: str | None = None
    """What a person gave as the reference, before the case went stale."""
    user: str | None = None
    """A pseudonym of the user who asked it, if the log names one."""
    cycle_id: str | None = None
    """The cycle that took this case from traffic. None if a person wrote it."""

    @model_validator(mode="after")
    def _default_id(self) -> "Case":
        if not self.id:
            object.__setattr__(self, "id", self.content_hash)
        return self

    @property
    def has_expectations(self) -> bool:
        return bool(self.expected_tool or self.contains)

    @property
    def is_labelled(self) -> bool:
        """Whether a person gave it to Burnish with its right outcome. Nothing in a log can make it so."""
        return self.has_expectations and self.cycle_id is None and self.user is None

    @property
    def _asked(self) -> list[str]:
        return [*(turn.user for turn in self.history), self.question]

    @property
    def content_hash(self) -> str:
        return digest([fingerprint(text) for text in self._asked])[:16]

    @property
    def family(self) -> str:
        """Shared by near-duplicates, which count once in the gate."""
        return digest([gist(masked(text)) for text in self._asked])[:16]

    @property
    def question_family(self) -> str:
        """The family of the question alone. It decides the side of the split, whatever was said before it."""
        return digest([gist(masked(self.question))])[:16]


def stable_order(case: Case) -> str:
    """A sort key that owes nothing to the order of a file, or to the side that a case falls on."""
    asked = digest([fingerprint(masked(text)) for text in case._asked])[:16]
    return digest(["order", asked]) + case.content_hash


def redacted(case: Case, redactor: Redactor) -> Case:
    clean: Case = redactor.value(case.model_copy(update={"id": "", "user": None}))
    # A hash of the question as it was asked would confirm a guess at what it held.
    case_id = clean.content_hash if case.id == case.content_hash else redactor.text(case.id)
    return clean.model_copy(update={"id": case_id, "user": redactor.user(case.user)})


def _is_replayed(state_key: str) -> bool:
    """The log has only a placeholder for a temp: value."""
    return state_key != "prompt_version" and not state_key.startswith("temp:")


def case_from_turn(session: Session, index: int) -> Case:
    turn = session.turns[index]
    return Case(
        question=turn.user,
        history=session.turns[:index],
        state={key: value for key, value in session.state.items() if _is_replayed(key)},
        recorded_calls=[call for call in turn.tool_calls if call.result is not None and not call.withheld],
        user=session.user_id,
    )


def distinct(cases: Iterable[Case], known: Iterable[Case] = ()) -> list[Case]:
    """The first case of each family, leaving out the families in `known`."""
    seen = {case.family for case in known}
    kept = []
    for case in cases:
        if (family := case.family) not in seen:
            seen.add(family)
            kept.append(case)
    return kept


class CasesFile(Authored, Stored):
    eval_set_id: str | None = None
    name: str | None = None
    description: str | None = None
    eval_cases: list[Case]


def read_placed_cases(path: Path) -> list[tuple[str, Case]]:
    """The cases in a file of any known format, each with its place in the file."""
    placed = _parse_file(path)
    for place, case in placed:
        try:
            is_storable = f"\n{' ' * (_MAX_NESTING + 1)}" not in case.model_dump_json(indent=1)
        except ValueError:
            is_storable = False
        if not is_storable:
            raise InputError(f"{path}, {place}: it is nested over {_MAX_NESTING} deep, or has invalid Unicode.")
    return placed


def _parse_file(path: Path) -> list[tuple[str, Case]]:
    if path.suffix.lower() in (".csv", ".tsv"):
        drafts = spreadsheet_drafts(path)
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save the sheet as CSV, in UTF-8.")
    elif is_eval_set(document := read_json(path)):
        drafts = eval_set_drafts(document, path)
    elif isinstance(document, dict) and not any("case" in key.lower() for key in document):
        raise InputError(f"{path}: it has no eval_cases. Burnish reads its own cases files, ADK eval sets and CSV.")
    else:
        cases = parse(CasesFile, {"eval_cases": document} if isinstance(document, list) else document, path).eval_cases
        return [(f"eval_cases[{position}]", case) for position, case in enumerate(cases)]
    return [(place, parse(Case, draft, f"{path}, {place}")) for place, draft in drafts]


def read_cases(path: Path) -> list[Case]:
    placed = read_placed_cases(path)
    if not placed:
        raise InputError(f"{path}: eval_cases is empty. Add a case, or take this file out of the config.")
    places: dict[str, str] = {}
    for place, case in placed:
        if (first := places.setdefault(case.id, place)) != place:
            shared = "question" if case.id == case.content_hash else f"id, {case.id!r}"
            raise InputError(f"{path}: {first} and {place} have the same {shared}. Give each its own id.")
    return [case for _, case in placed]


def read_questions(path: Path) -> list[Case]:
    """A text file with one question a line, or a cases file."""
    if path.suffix.lower() in (".json", ".csv", ".tsv"):
        return read_traffic_cases(path)
    return [Case(question=line) for line in read_text(path).split("\n") if line.strip()]


def read_traffic_cases(path: Path) -> list[Case]:
    """Generators repeat themselves and reuse ids, so here a repeat is no error and ids come from the content."""
    return [case.model_copy(update={"id": case.content_hash}) for _, case in read_placed_cases(path)]
