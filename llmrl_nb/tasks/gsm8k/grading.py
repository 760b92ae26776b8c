"""Whether a reply's answer is the right one. Plain numbers are compared exactly, and all else by math-verify."""

import re
from typing import Any

from llmrl_nb.tasks.gsm8k.answers import LONGEST_ANSWER, answer_as_written, answer_in, gold_answer
from llmrl_nb.tasks.gsm8k.formulas import formulas_in, offered_alone
from llmrl_nb.tasks.gsm8k.notation import as_number, tidy, values
from llmrl_nb.tasks.gsm8k.verifier import are_equivalent

MOST_PARTS = 20  # of an answer, which bounds the number of comparisons
UP_TO_RESULT = re.compile(r"(?:[^,]|,\d)*(?<![<>!])= ?")  # of one chain of equations, and not of a list
LEFT_SIDE = re.compile(r"[^=<>!]+(?==)")
UNKNOWN = re.compile(r"(?<![\\A-Za-z])(?!(?<=\d )[a-z]{2})[^\W\d_]|\\(?:alpha|beta|theta|phi|lambda)")  # and no unit
NAME = re.compile(r"(?:[^\W\d_]|[\\ ']|_\w|_\{[^{}]*\}|(?<=\w)\([^()]*\))++")  # such as x_1, \angle A or f(2)
CLOCK_TIME = re.compile(r"0?(\d\d?:[0-5]\d)(?![\d:,.])")
WITH_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")


def is_correct(reply: str, gold: Any) -> bool:
    r"""Whether the reply's answer is `gold`, which may be a number, LaTeX, or a solution that marks its answer.

    Thoughts in `<think>` tags are left out. The answer is then the first of these that the reply has:

    1. What is in `\boxed{...}`.
    2. A formula straight after `####`, "final answer", an `<answer>` tag, "the answer is" or "Answer:".
    3. The first formula in a sentence that follows "the answer is" or a "Final answer" heading.
    4. The reply's last formula.

    Marks that disagree, and guesses such as "17 or 18", earn nothing. Numbers are compared exactly, so 0.33 is not 1/3.
    Money signs, thousands separators and units are dropped, and "25%" matches 25 or 0.25. An equation needs an
    equivalent one. Words go by their spelling, so "eighteen" is not 18. Anything else goes to math-verify, and is wrong
    if that takes three seconds of processor time, or if it has over 500 characters.

    It agrees with all 2,640 labelled model solutions that it is tested on, which come from GSM8K's repository.
    """
    written_gold = tidy(gold_answer(gold))
    if not 0 < len(written_gold) <= LONGEST_ANSWER:
        return False
    wanted = ", ".join(offered_alone(written_gold))
    if not as_number(wanted):
        if all(_spelling(answer) == _spelling(written_gold) for answer in answer_as_written(reply)):
            return True
        if not formulas_in(wanted):
            return False

    parts = list(dict.fromkeys(answer_in(reply).parts))
    if not 0 < len(parts) <= MOST_PARTS:
        return False
    if all(_are_equal(part, wanted) for part in parts):
        return True
    return len(parts) > 1 and "," in wanted and _are_equal(", ".join(parts), wanted)


def is_marked(reply: str) -> bool:
    """Whether the reply says what its answer is."""
    return answer_in(reply).is_marked


def _are_equal(given: str, wanted: str) -> bool:
    if len(given) > LONGEST_ANSWER or (_is_equation(wanted) and "=" not in given):
        return False
    given_time, wanted_time = CLOCK_TIME.match(given), CLOCK_TIME.match(wanted)
    if given_time and wanted_time and "=" not in given and given_time[1] != wanted_time[1]:
        return False  # math-verify would take them for ratios, so that 6:30 was 3:15
    wanted_number = as_number(_result(wanted))
    given = _exact_or_rounded(given, is_rounded=wanted_number is not None and not wanted_number["bottom"])
    given_number = as_number(_result(given))
    if given_number and wanted_number and not ("=" in given and "=" in wanted):  # x = 5 is not y = 5
        if given_number["scale"] == wanted_number["scale"]:  # 25% is not 0.25%
            return values(given_number) == values(wanted_number) != ()
        return not set(values(given_number)).isdisjoint(values(wanted_number))
    return are_equivalent(_readings(given), _readings(wanted))


def _is_equation(formula: str) -> bool:
    """Such as 4x + 3y = 12, for which its last side cannot stand, as it can for x = 12 or 3 * 4 = 12."""
    left = LEFT_SIDE.match(formula)
    return bool(left and UNKNOWN.search(left[0]) and not NAME.fullmatch(left[0]))


def _result(formula: str) -> str:
    """The last side of "7 * 2 = 14"."""
    working = UP_TO_RESULT.match(formula)
    return formula[working.end() :] if working else formula


def _exact_or_rounded(formula: str, is_rounded: bool) -> str:
    """One side of "10/3 \\approx 3.33", so that a reply cannot be paid for either of two values."""
    sides = [side.strip() for side in formula.split(r"\approx") if formulas_in(side)] or [formula]
    return sides[-1] if is_rounded else sides[0]


def _readings(formula: str) -> list[str]:
    """As LaTeX. A number is also kept as it was written, since "2,5" may be a list."""
    number = as_number(formula)
    if number:
        return [formula, *map(str, values(number))]
    if formula.startswith(("(", "[")) and formula.endswith((")", "]")):  # a point or an interval, such as (1,200)
        return [formula]
    return [WITH_THOUSANDS.sub(lambda digits: digits[0].replace(",", ""), formula)]


def _spelling(answer: str) -> str:
    bare = "".join(answer.casefold().split()).strip(".!\"'")
    return re.sub(r"^\(([a-z])\)$", r"\1", bare)  # a choice, such as (B)
