"""Reading problems from a table."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmrl_nb.tasks.gsm8k.grading import boxed, find_answer
from llmrl_nb.tasks.tables import column_key, read_table

ASKING, ANSWERING = ("question", "problem"), ("answer", "solution")
COLUMNS = "`question` and `answer` (or `problem` and `solution`)"


@dataclass(frozen=True)
class Problem:
    question: str
    solution: str  # the working, which may be empty
    answer: str


def load_problems(path: str | Path) -> list[Problem]:
    """Every problem in a file. A row that cannot be used is an error that says where it is."""
    table = read_table(path, _is_header, COLUMNS)
    problems = []
    for index, row in enumerate(table.rows):
        try:
            problems.append(_problem(row, has_decimal_commas=table.delimiter == ";"))
        except ValueError as error:
            raise ValueError(f"{table.where(index)}: {error}") from None
    if not problems:
        raise ValueError(f"{path} holds no problems. Give it rows with {COLUMNS}.")
    return problems


def _is_header(keys: Collection[str]) -> bool:
    return any(key in keys for key in ASKING) and any(key in keys for key in ANSWERING)


def _problem(row: dict[str, Any], has_decimal_commas: bool) -> Problem:
    cells = {column_key(key): _cell(value) for key, value in row.items() if column_key(key) in ASKING + ANSWERING}
    if has_decimal_commas:
        cells = {key: _decimal_comma(cell) for key, cell in cells.items()}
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


def _cell(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise ValueError(f"a question or an answer must be text or a number, not {type(value).__name__}.")
    if isinstance(value, float):
        return "" if value != value else f"{value:.12f}".rstrip("0").rstrip(".") if abs(value) < 1 else f"{value:.15g}"
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def _decimal_comma(cell: str) -> str:
    """Spreadsheets that separate with semicolons write 2.5 as 2,5."""
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell.strip()):
        raise ValueError(f"{cell} may be thousands or a decimal. Write it with no comma.")
    return cell.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", cell.strip()) else cell
