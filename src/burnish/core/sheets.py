"""Tables as people type them and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from burnish.core.errors import InputError
from burnish.core.files import MAX_FILE_BYTES, require_no_fence

SUFFIXES = (".csv", ".tsv")
MAX_CELL_CHARACTERS = 32_767
"""Excel cuts a longer cell."""
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 20
_FORMULA = re.compile(r"'*[=+\-@＝＋－＠]")
_NO_DATA = re.compile(r"(?i)(?:\s|:?-{2,}+:?)*+|\t*(?:(?:grand |sub)?totals?|sum):?\t+\d[\d\s.,]*")
"""An empty row, the rule under a Markdown table's header, or a row of totals."""

Namer = Callable[[str], str | None]
"""Gives the field that a heading stands for, if any."""


@dataclass(frozen=True)
class Sheet:
    path: Path
    text: str
    separator: str
    header_line: int
    headings: list[str]

    @classmethod
    def of(cls, path: Path, text: str, key: str, namer: Namer) -> "Sheet | None":
        """Finds the header and the separator. The header has `key` and names the most fields. A title may be above."""
        found = [
            (sum(namer(cell) is not None for cell in row), -line, separator, row)
            for separator in _SEPARATORS
            for line, row in islice(_rows(text, separator, path, strict=False), _MAX_TITLE_ROWS)
            if key in map(namer, row)
        ]
        if not found:
            return None
        _, line, separator, row = max(found, key=lambda header: header[:2])
        # With one column there is no separator, and a comma in a cell needs no quotes.
        return cls(path, text, separator if len(row) > 1 else "\t", -line, row)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold data, each with its line number."""
        for line, row in _rows(self.text, self.separator, self.path):
            if line <= self.header_line or row == self.headings or _NO_DATA.fullmatch("\t".join(row)):
                continue
            require_no_fence(" ".join(row), self.path, line)
            if any(row[len(self.headings) :]):
                advice = f"Put quotes around a cell that holds {self.separator!r}."
                raise InputError(f"{self.path}, line {line}: more cells than headings. {advice}")
            yield line, [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in row]


def sheet_text(headings: Sequence[str], rows: Iterable[Sequence[str]], separator: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. `Sheet.rows` takes it off again."""
    text = io.StringIO()
    text.write(separator.join(headings) + "\n")
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    return text.getvalue()


def _rows(text: str, separator: str, path: Path, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV: {error}. Check the row's quotes.") from error
