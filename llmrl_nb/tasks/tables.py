"""Reading a table of rows from a file, a list of dicts, a dict of columns, a DataFrame or a datasets.Dataset.

Cells stay as they were typed. One of a CSV, TSV or Excel file is always text, so `007` and `NA` stay what they were.
That is why files go to the parsers that pandas builds on, and not to its `read_` functions. Those drop the quotation
marks of `"Go," said Al`, turn whole numbers into floats in a column with a gap, and lose Excel's number formats.

The header must be within the first 20 lines. A title above it needs an empty line below, if it is as wide as the
header. Column names ignore case, and a space or a hyphen counts as an underscore. In Excel, the first visible sheet
with the header is read, and a cell with an error is refused. A JSON file may hold a list of rows, that list under one
name, or columns. A file with several splits is refused.

UTF-8 and UTF-16 are recognised, and an older code page is inferred, which can go wrong in English with only a few
accents. A file may unpack to 1 GB, a prompt may have 1,000,000 characters, and a row's lists may nest 100 deep.
"""

import csv
import io
import json
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import accumulate, chain, islice
from pathlib import Path
from statistics import mode
from typing import Any

from llmrl_nb.checks import check_name
from llmrl_nb.text_files import LARGEST_FILE, check_size, read_text

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
HEADER_WITHIN = 20  # lines, since a spreadsheet may have a title above its header
DEEPEST = 100  # lists and objects within each other, in a row
PARQUET_BATCH = 256  # rows that are unpacked at a time, to find a file's size
NOT_SPACE = re.compile(r"\S")
Row = dict[str, Any]
NumberedRows = Iterator[tuple[int, Any]]


@dataclass
class Table:
    name: str
    unit: str = "row"
    delimiter: str | None = None
    is_arrow: bool = False  # as a Parquet file and a datasets.Dataset are
    rows: list[Row] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # where each row is in its source, counted as an editor would
    repeated_headers: list[int] = field(default_factory=list)  # where they were, since they are no rows

    def where(self, index: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[index]}"


@dataclass
class Header:
    """What a table's names must include, as a test and in words."""

    has_keys: Callable[[Collection[str]], bool]
    wanted: str

    def fits(self, names: Iterable[Any]) -> bool:
        return self.has_keys([column_key(name) for name in names])


def column_key(name: object) -> str:
    """A column's name, as it is matched: "Right Answer " is the argument `right_answer`."""
    return "_".join(str(name).replace("-", " ").casefold().split())


def read_table(
    source: Any, is_header: Callable[[Collection[str]], bool], wanted: str, name: str = "the table"
) -> Table:
    """Empty rows are left out. `is_header` is asked of a line's column keys, and `wanted` says what it looks for."""
    header = Header(is_header, wanted)
    if not isinstance(source, str | Path):
        return _from_value(name, source, header)
    path = Path(source).expanduser()
    name, suffix = str(path), path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path.absolute()}. Give one that ends in {', '.join(SUFFIXES)}.")
    check_name(f"kind of file for {path.name}", suffix, SUFFIXES)
    if suffix == ".parquet":
        return _from_rows(Table(name, is_arrow=True), enumerate(_parquet(path), start=1), header)
    if suffix == ".xlsx":
        from llmrl_nb.tasks.excel import read_sheet

        return _from_grid(Table(name), read_sheet(path, header.fits, HEADER_WITHIN), header)

    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    if text.rstrip().endswith("\n```"):  # a table that was pasted from a chat, in its code block
        text = re.sub(r"\A```.*", "", text).rstrip().removesuffix("```")
    if suffix in (".csv", ".tsv"):
        lines = io.StringIO(text).readlines()
        delimiter, start = _find_header(lines, header, "\t,;" if suffix == ".tsv" else ",;\t")
        return _from_grid(Table(name, "line", delimiter), _delimited(name, lines, delimiter, start), header)
    values = _json_values(name, text)
    first_two = list(islice(values, 2))
    if len(first_two) == 1 and (suffix == ".json" or isinstance(first_two[0][1], list)):
        return _from_value(name, first_two[0][1], header)
    return _from_rows(Table(name, "line"), chain(first_two, values), header)


def _from_value(name: str, source: Any, header: Header) -> Table:
    if isinstance(source, Mapping):
        source = _table_within(name, source, header)
    if hasattr(source, "column_names"):  # a datasets.Dataset
        return _from_rows(Table(name, is_arrow=True), enumerate(source.to_list(), start=1), header)
    if hasattr(source, "notna"):  # a DataFrame, whose missing cells become None
        records = source.astype(object).where(source.notna(), None).to_dict("records")
        source = [
            {key: cell.tolist() if hasattr(cell, "tolist") else cell for key, cell in row.items()} for row in records
        ]
    if not isinstance(source, Iterable):
        raise ValueError(f"{name} should hold rows, not {source!r:.60}. Give a list of them, a DataFrame or a file.")
    return _from_rows(Table(name), enumerate(source, start=1), header)


def _table_within(name: str, whole: Mapping[str, Any], header: Header) -> Any:
    """A dict may hold a list of rows under some name, or be one row, or hold columns."""
    import pandas as pd

    lists = [part for part in whole.values() if isinstance(part, list) and part and isinstance(part[0], dict)]
    tables = [rows for rows in lists if header.fits(rows[0])]
    are_columns = len(whole) > 1 and header.fits(whole) and all(isinstance(part, list) for part in whole.values())
    if len(tables) == 1 and not are_columns:
        return tables[0]
    if not header.fits(whole):
        raise ValueError(
            f"{name} should be one table with {header.wanted}, but holds {list(whole)!r:.200}. If those are splits, "
            "give each by itself, in a file or an argument of its own. If not, rename a column."
        )
    if len(lists) == len(whole) or any(isinstance(part, str) for part in whole.values()):  # a chat alone, or a text
        return [whole]
    try:
        return pd.DataFrame(whole, dtype=object)
    except ValueError as error:
        raise ValueError(f"{name}: its columns do not make a table ({error}). Give each a cell in every row.") from None


def _from_rows(table: Table, rows: NumberedRows, header: Header) -> Table:
    for number, row in rows:
        if not isinstance(row, Mapping):
            raise ValueError(
                f"{table.name}, {table.unit} {number}: this is no object but {reprlib.repr(row)}. "
                f"Give each row {header.wanted}."
            )
        if _is_deeper(row.values(), DEEPEST):
            raise ValueError(f"{table.name}, {table.unit} {number}: it is nested over {DEEPEST} deep. Flatten it.")
        if any(value is not None for value in row.values()):
            table.rows.append(dict(row))
            table.numbers.append(number)
    return table


def _is_deeper(items: Iterable[Any], levels: int) -> bool:
    for item in items:
        if isinstance(item, (dict, list)) and (
            levels == 1 or _is_deeper(item.values() if isinstance(item, dict) else item, levels - 1)
        ):
            return True
    return False


def _json_values(name: str, text: str) -> NumberedRows:
    """Each value and the line on which it starts, whether there is one value or one on each line."""
    decoder = json.JSONDecoder()
    number, start, end = 1, 0, 0
    while first := NOT_SPACE.search(text, end):
        number += text.count("\n", start, first.start())
        start = first.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            number += text[start : error.pos].rstrip().count("\n")  # where a missing bracket or comma belongs
            raise ValueError(f"{name}, line {number}: this is not JSON ({error.msg}). Mend or delete it.") from None
        except (ValueError, RecursionError):
            raise ValueError(
                f"{name}, line {number}: what starts here is nested over {DEEPEST} deep, or has a number with "
                "thousands of digits. Flatten it, or put the number in quotes."
            ) from None
        yield number, value


def _parquet(path: Path) -> Any:
    if find_spec("pyarrow") is None:
        raise ModuleNotFoundError(f"Reading {path} needs pyarrow. Run `pip install pyarrow`.")
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            columns = (column for batch in file.iter_batches(PARQUET_BATCH) for column in batch.columns)
            unpacked = (each.dictionary_decode() if hasattr(each, "dictionary") else each for each in columns)
            for size in accumulate(column.nbytes for column in unpacked):
                check_size(path, size)
            return file.read().to_pylist()
    except (ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a Parquet file that can be read ({error}). Export it again.") from None


def _find_header(lines: list[str], header: Header, delimiters: str) -> tuple[str, int]:
    """The delimiter, and the index of the header's line. If there is none, `_from_grid` says so."""
    csv.field_size_limit(LARGEST_FILE)
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            if header.fits(next(csv.reader([line], delimiter=delimiter))):
                return delimiter, index
    return delimiters[0], 0


def _delimited(name: str, lines: list[str], delimiter: str, start: int) -> NumberedRows:
    """Only spreadsheets quote a TSV's cells. In any other TSV file, a quotation mark is plain text."""
    plain_rows = enumerate((line.rstrip("\n").split(delimiter) for line in lines), start=1)
    rows = [next(plain_rows) for _ in range(start)]  # the title
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True, skipinitialspace=True)
    number = start + 1
    try:
        for cells in reader:
            end = start + reader.line_num
            if delimiter == "\t" and end > number and _are_whole_rows(lines[number - 1 : end], len(cells)):
                if len(cells) > 1:
                    raise csv.Error
                raise ValueError(
                    f"{name}, lines {number} to {end}: these may be one cell in quotes, or a row each. Save the "
                    "table as CSV, or give it a second column."
                )
            rows.append((number, cells))
            number = end + 1
    except csv.Error as error:
        if delimiter == "\t":
            return iter([*rows[:start], *plain_rows])
        raise ValueError(
            f'{name}, line {number}: {error}. Put "quotes" round any text that holds {delimiter!r} or a quotation '
            "mark, and double each quotation mark inside them."
        ) from None
    return iter(rows)


def _are_whole_rows(lines: list[str], width: int) -> bool:
    """Whether the lines of a quoted TSV cell would each pass for a row. A tab that indents one does not count."""
    return all(line.lstrip().count("\t") == width - 1 for line in lines if line.strip())


def _from_grid(table: Table, lines: NumberedRows, header: Header) -> Table:
    """Where a single name makes a header, a row might pass for one. So a title as wide must be set apart from it."""
    first_names: list[str] = []
    title_width = 0
    for number, cells in islice(lines, HEADER_WITHIN):  # noqa: B007
        columns = [cell.strip() for cell in cells]
        names = list(filter(None, columns))
        may_be_row = title_width >= max(len(names), 2) and any(header.fits([name]) for name in names)
        if header.fits(names) and not may_be_row:
            break
        first_names = first_names or names
        title_width = max(title_width, len(names)) if names else 0
    else:
        raise ValueError(
            f"{table.name} has no header with {header.wanted} in its first {HEADER_WITHIN} {table.unit}s. It begins "
            f"with: {', '.join(first_names):.200}. Rename a column, or if that is a title, put an empty line under it."
        )
    keys = [column_key(name) for name in names]
    if len(set(keys)) < len(keys):
        raise ValueError(f"{table.name}, {table.unit} {number}: two columns are named {mode(keys)}. Rename one.")

    width = columns.index(names[-1]) + 1
    for number, cells in lines:
        if "".join(cells[width:]).strip():
            raise ValueError(
                f"{table.name}, {table.unit} {number}: it has {len(cells)} cells under a header of {width}. "
                'Put "quotes" round any text that holds the delimiter, or give the column a name.'
            )
        if [cell.strip("\N{BYTE ORDER MARK} ") for cell in cells[:width]] == columns[:width]:
            table.repeated_headers.append(number)
        elif "".join(cells).strip():
            cells += [""] * (width - len(cells))
            table.rows.append({column: cell for column, cell in zip(columns, cells, strict=False) if column})
            table.numbers.append(number)
    return table
