"""Reading problems from JSON Lines, JSON, CSV or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from llmrl_nb.checks import check_name
from llmrl_nb.tasks.gsm8k.grading import boxed, find_answer

SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".parquet")
ASKING, ANSWERING = ("question", "problem"), ("answer", "solution")
COLUMNS = "`question` and `answer` (or `problem` and `solution`)"
Rows = Iterator[tuple[str, Any]]  # where a row is, and the row


@dataclass(frozen=True)
class Problem:
    question: str
    solution: str  # the working, which may be empty
    answer: str


def load_problems(path: str | Path) -> list[Problem]:
    """Every problem in a file. A row that cannot be used is an error that says where it is."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give a file of problems that ends in {', '.join(SUFFIXES)}.")
    check_name(f"kind of problem file for {path.name}", suffix, SUFFIXES)
    read = {".jsonl": _json_lines, ".json": _json, ".parquet": _parquet}.get(suffix, _csv)
    problems = []
    for where, row in read(path):
        try:
            problems.append(_problem(row))
        except ValueError as error:
            raise ValueError(f"{path}, {where}: {error}") from None
    if not problems:
        raise ValueError(f"{path} holds no problems. Give it rows with {COLUMNS}.")
    return problems


def _problem(row: Any) -> Problem:
    if not isinstance(row, dict):
        raise ValueError(f"this is no object. Give each problem {COLUMNS}.")
    cells = {_key(key): _cell(value) for key, value in row.items() if _key(key) in ASKING + ANSWERING}
    question, answer = (cells.get(first) or cells.get(second) for first, second in (ASKING, ANSWERING))
    if not (question and answer):
        raise ValueError(f"the {'answer' if question else 'question'} is missing. Give each problem {COLUMNS}.")
    working, mark, final = answer.rpartition("####")
    if not mark and (boxes := boxed(answer)):
        working, final = answer, boxes[-1]
    elif not mark and ("\n" in answer or len(re.findall(r"(?<![\\\w])[A-Za-z]{2,}", answer)) > 2):
        number, marked = find_answer(answer)
        if not (number and marked):
            raise ValueError("the working has no marked answer. End it with a line such as `#### 72`.")
        working, final = answer, number[0]
    if not final.strip():
        raise ValueError("nothing follows `####`. Put the final answer there.")
    working = working or cells.get("solution", "") * (cells.get("solution") != answer)
    return Problem(question, working.partition("####")[0].strip(), final.strip())


def _key(name: object) -> str:
    return str(name).strip().casefold()


def _cell(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise ValueError(f"a question or an answer must be text or a number, not {type(value).__name__}.")
    if isinstance(value, float):
        return "" if value != value else f"{value:.12f}".rstrip("0").rstrip(".") if abs(value) < 1 else f"{value:.15g}"
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').") from None


def _json_lines(path: Path) -> Rows:
    for number, line in enumerate(_text(path).split("\n"), start=1):
        try:
            yield from [(f"line {number}", json.loads(line))] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}, line {number}: this is not JSON ({error.msg}). Mend or delete it.") from None


def _json(path: Path) -> Rows:
    try:
        rows = json.loads(_text(path))
    except json.JSONDecodeError as error:
        fix = "If it has an object on each line, name it .jsonl." if error.msg == "Extra data" else "Mend it."
        raise ValueError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}). {fix}") from None
    if isinstance(rows, dict):  # one problem, or a list of them under some name
        rows = next((value for value in rows.values() if isinstance(value, list)), [rows])
    yield from ((f"problem {n}", row) for n, row in enumerate(rows if isinstance(rows, list) else [rows], start=1))


def _parquet(path: Path) -> Rows:
    if find_spec("pyarrow") is None:
        raise ModuleNotFoundError(f"Reading {path} needs pyarrow. Run `pip install pyarrow`.")
    from pyarrow import ArrowInvalid, parquet

    try:
        rows = parquet.read_table(path).to_pylist()
    except ArrowInvalid as error:
        raise ValueError(f"{path} is not a Parquet file that can be read ({error}). Export it again.") from None
    yield from ((f"row {n}", row) for n, row in enumerate(rows, start=1) if any(v is not None for v in row.values()))


def _csv(path: Path) -> Rows:
    lines = io.StringIO(_text(path)).readlines()
    for above, delimiter in ((n, d) for n in range(min(len(lines), 20)) for d in ",;\t"):
        header = [_key(name) for name in next(csv.reader(lines[above : above + 1], delimiter=delimiter), [])]
        if set(header) & set(ASKING) and set(header) & set(ANSWERING):
            break
    else:
        raise ValueError(f"{path} has no header with {COLUMNS} in its first 20 lines. Add one, and save as UTF-8.")
    if twice := [name for name in ASKING + ANSWERING if header.count(name) > 1]:
        raise ValueError(f"{path}, line {above + 1}: two columns are named {twice[0]}. Rename one.")
    reader = csv.reader(islice(lines, above + 1, None), delimiter=delimiter, strict=True, skipinitialspace=True)
    where = f"line {above + 2}"
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"it has {len(row)} cells under a header of {len(header)}")
            if any(cell.strip() for cell in row):
                cells = [_decimal_comma(cell) if delimiter == ";" else cell for cell in row]
                yield where, dict(zip(header, cells, strict=False))
            where = f"line {above + 2 + reader.line_num}"
    except csv.Error as error:
        raise ValueError(f'{path}, {where}: {error}. Put "quotes" round any text that holds {delimiter!r}.') from None


def _decimal_comma(cell: str) -> str:
    """Spreadsheets that separate with semicolons write 2.5 as 2,5."""
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell.strip()):
        raise csv.Error(f"{cell} may be thousands or a decimal. Write it with no comma")
    return cell.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", cell.strip()) else cell
