"""The files that people write cases in."""

from pathlib import Path

from burnish.cases.case import Case
from burnish.cases.eval_sets import eval_set_drafts, is_eval_set
from burnish.cases.spreadsheet import spreadsheet_drafts
from burnish.core.errors import InputError
from burnish.core.files import read_json, read_text
from burnish.core.records import Authored, Stored, parse

# A record that holds a case must stay within the 200 levels that pydantic reads back.
_MAX_NESTING = 100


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
