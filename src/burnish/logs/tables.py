"""The rows of CSV and Parquet exports, each as JSON."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import msgspec

from burnish.core.errors import InputError, describe, missing_extra
from burnish.logs.values import MAX_RECORD_BYTES, TOO_LONG, column_name

_HEADER = re.compile(rb'(?i)(?:^|[,;\t|])[" ]*event[ _-]?type[" ]*(?:[,;\t|]|$)')
_SEPARATORS = re.compile(r"[,;\t|]")
_TRACE_COLUMNS = {
    *("id", "name", "timestamp", "start_time", "trace_id", "session_id", "span_id", "context.span_id", "span_kind"),
    *("input", "output", "annotation_name", "annotator_kind", "object", "span_data"),
}
_LANGFUSE_COLUMNS = """trace_id session_id user_id parent_observation_id start_time end_time status_message
    usage_details total_usage model_parameters prompt_version data_type string_value"""
_RUN_TOGETHER = {name.replace("_", ""): name for name in _LANGFUSE_COLUMNS.split()}
"""A header such as `traceId`, once a spreadsheet has changed its case."""
_MESSAGE_COLUMNS = {"messages", "message", "message_data", "contents", "input", "request", "values", "role"}
_TITLE_LINES = 20
_HEADER_BYTES = 4096
_PARQUET_BATCH = 500


def csv_header(lines: list[bytes]) -> tuple[int, str] | None:
    """How many lines come before the header, and the separator, if these lines start a table of a log."""
    for index, line in enumerate(lines[:_TITLE_LINES]):
        if line.lstrip().startswith((b"{", b"[")):
            break
        cells = _SEPARATORS.split(line[:_HEADER_BYTES].decode(errors="replace"))
        names = {column_name(cell.strip('" ')) for cell in cells} - {""}
        # A header with one column looks like a title, so it counts only with a cell of JSON under it.
        is_wide = len(names) > 1 or b"".join(lines[index + 1 : index + 2]).startswith(b'"[')
        if _HEADER.search(line) or len(names & _TRACE_COLUMNS) > 2 or (is_wide and names & _MESSAGE_COLUMNS):
            return index, chr(max(b",;\t|", key=line.count))
    return None


def csv_rows(stream: IO[str], titles: int, separator: str) -> Iterator[tuple[int, bytes | ValueError]]:
    def lines() -> Iterator[str]:
        while line := stream.readline(MAX_RECORD_BYTES + 1):
            if len(line) > MAX_RECORD_BYTES:
                raise InputError(f"line {titles + reader.line_num + 1} is {TOO_LONG}.")
            yield line

    csv.field_size_limit(MAX_RECORD_BYTES)
    reader = csv.reader(islice(lines(), titles, None), delimiter=separator, skipinitialspace=True)
    try:
        names = [_RUN_TOGETHER.get(name, name) for name in map(column_name, next(reader))]
        width = max(index for index, name in enumerate(names, 1) if name)
        last_line = reader.line_num
        for cells in reader:
            number, last_line = titles + last_line + 1, reader.line_num
            row = {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}
            if not row or all(column_name(cell[:100]) == name for name, cell in row.items()):
                continue
            if len(cells) < width or any(cells[len(names) :]):
                yield number, ValueError(f"the row has {len(cells)} cells, and the header has {width}")
            else:
                yield number, msgspec.json.encode(row)
    except csv.Error as error:
        raise InputError(f"line {titles + reader.line_num}: not valid CSV: {error}.") from error


def parquet_rows(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    try:
        import pyarrow  # type: ignore[import-untyped]
        import pyarrow.parquet  # type: ignore[import-untyped]
    except ImportError as error:
        raise missing_extra("Reading Parquet", "parquet") from error
    try:
        table = pyarrow.parquet.ParquetFile(stream)
        rows = (row for batch in table.iter_batches(_PARQUET_BATCH) for row in _rows_of(batch))
        for number, row in enumerate(rows, 1):
            yield number, msgspec.json.encode({name: _cell(cell) for name, cell in row.items()}, enc_hook=str)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"the Parquet file is damaged: {describe(error)}") from error


def _rows_of(batch: Any) -> Iterator[dict[str, Any]]:
    """A batch's rows. `content_parts` is large and only needed for a user's message, so it is read only there."""
    names = [name for name in batch.schema.names if name != "content_parts"]
    for index, row in enumerate(batch.select(names).to_pylist()):
        if len(names) < batch.num_columns and row.get("event_type") == "USER_MESSAGE_RECEIVED":
            row["content_parts"] = batch["content_parts"][index].as_py()
        yield row


def _cell(cell: Any) -> Any:
    return cell.decode() if isinstance(cell, bytes) else cell
