"""Finding the answer in a reply, and comparing it with the right one."""

import re
import threading
from fractions import Fraction
from importlib.util import find_spec
from typing import Any

# Strongest first. "Answer:" may head a whole solution, so the weakest count only with a number right after.
MARKERS = (
    re.compile(r"####(?![ #]*[a-z])", re.IGNORECASE),
    re.compile(r"final answer(?: is)?[\s:]*", re.IGNORECASE),
    re.compile(r"answer (?:is|would be|will be)[\s:]*", re.IGNORECASE),
    re.compile(r"(?:answer ?[:=]|^ *A:)\s*(?=[-+(]?\.?\d|\\)", re.IGNORECASE | re.MULTILINE),
)
DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
NUMBER = re.compile(
    rf"(?P<sign>(?<![\w)])-)?(?:(?P<whole>\d+) (?=\d+/\d))?(?P<top>{DIGITS})(?:/(?P<bottom>{DIGITS}))?"
    r"(?: ?(?P<scale>%|(?:percent|thousand|million|billion)\b))?"
)
SCALES: dict[str, Any] = {
    "%": Fraction(1, 100),
    "percent": Fraction(1, 100),
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
}
HEDGE = re.compile(r"(?: [a-z]+)?\W*\b(?:or|maybe|perhaps|possibly)\b\W*(?:[a-z]+\W+){0,3}", re.IGNORECASE)
LISTED = re.compile(r"(?: [a-z]+)? ?[,;|] ?(?:and )?|\s+(?:and |to |[-/] )?|-")
WORKED = re.compile(r"(?:[a-z ]*(?:[-+*/\u00d7÷]|\bx\b)[^=;]*| ?)=\s*")  # the rest of a sum, up to its result
LONGEST = 60  # characters in a number


def is_correct(reply: str, gold: Any) -> bool:
    """Whether the reply's answer is `gold`, which may be a number, LaTeX, or a solution that ends in "#### 72"."""
    gold = str(gold).rpartition("####")[2].strip()
    gold = (boxed(gold) or [gold])[-1]
    wanted = NUMBER.fullmatch(re.sub(r"(?<=\d) [A-Za-z ]{3,}(?<!illion)(?<!thousand)$|\.$", "", tidy(gold)))
    boxes = boxed(reply)
    if wanted is None or (boxes and re.search(r"[\\^]", tidy(boxes[-1]))):
        return _same_latex(reply, gold, needed=wanted is None)
    given = find_answer(reply)[0]
    return given is not None and any(value in values(wanted) for value in values(given))


def is_marked(reply: str) -> bool:
    """Whether the reply says which number is its answer."""
    return bool(boxed(reply)) or find_answer(reply)[1]


def find_answer(reply: str) -> tuple[re.Match[str] | None, bool]:
    """The answer, which is None for a list of guesses, and whether it was marked."""
    text = tidy(reply)
    tiers = [[tidy(box) for box in boxed(reply)]]
    tiers += [
        [re.split(r"\n|\.\s", text[m.end() : m.end() + 200].lstrip())[0] for m in p.finditer(text)] for p in MARKERS
    ]
    for claims in tiers:
        if found := [_claimed(claim) for claim in claims if NUMBER.search(claim)]:
            agreed = all(each and found[0] and values(each) == values(found[0]) for each in found)
            return found[0] if agreed else None, True
    numbers = list(NUMBER.finditer(text))[-3:]
    gaps = [text[a.end() : b.start()] for a, b in zip(numbers, numbers[1:], strict=False) if values(a) != values(b)]  # noqa: RUF007
    listed = [bool(LISTED.fullmatch(gap)) and gap != "-" for gap in gaps]
    if gaps and (HEDGE.fullmatch(gaps[-1]) or (all(listed) and (len(gaps) == 2 or not re.search("[A-Za-z]", text)))):
        return None, False
    return numbers[-1] if numbers else None, False


def _claimed(claim: str) -> re.Match[str] | None:
    """The first number after a marker, or the result of the sum that it starts. None if another is offered too."""
    first = NUMBER.search(claim)
    while first and (worked := WORKED.match(claim, first.end())):
        first = NUMBER.match(claim, worked.end())
    second = NUMBER.search(claim, first.end()) if first else None
    if first and second and not set(values(first)) & set(values(second)):
        gap = claim[first.end() : second.start()]
        return None if HEDGE.fullmatch(gap) or LISTED.fullmatch(gap) or re.fullmatch(r" ?[+*] ?", gap) else first
    return first


def values(number: re.Match[str]) -> tuple[Fraction, ...]:
    """What it may stand for: "25%" is 25 or 0.25, since a question may ask for either."""
    if len(number[0]) > LONGEST:
        return ()
    whole, top, bottom = (
        Fraction((number[n] or d).replace(",", "")) for n, d in (("whole", "0"), ("top", ""), ("bottom", "1"))
    )
    value = (whole + top / bottom) * (-1 if number["sign"] else 1) if bottom else None
    return () if value is None else (value, value * SCALES[number["scale"]]) if number["scale"] else (value,)


def tidy(text: str) -> str:
    """Without the dress that numbers come in: money signs, bold, calculator notes and LaTeX."""
    text = re.sub(r"<<[^<>]*>>|\*\*|__|`|\\?\$|[€£¥]|\\[()\[\]!]|\^\{?\\circ\}?", "", text)
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"(\d?)\\[dt]?frac\{(\d+)\}\{(\d+)\}", lambda m: f"{m[1]}{' ' * len(m[1])}{m[2]}/{m[3]}", text)
    text = re.sub(r"(?<=\d)(?:\{,\}|\\,|[\u00a0\u2009\u202f])(?=\d{3})", ",", text)
    text = re.sub(r"(?<=[a-z])(?:\^\{?[23]\}?|[²³])", "", text)  # square metres
    return re.sub(r"[\u2212\u2013]", "-", text).replace("\\%", "%").replace("\\ ", " ").replace("\\,", " ").strip()


def boxed(text: str) -> list[str]:
    """What each \\boxed{...} holds."""
    found = []
    for start in re.finditer(r"\\boxed ?\{", text):
        depth = 1
        for end in range(start.end(), min(len(text), start.end() + 400)):
            depth += (text[end] == "{") - (text[end] == "}")
            if not depth:
                found.append(text[start.end() : end])
                break
    return found


def _same_latex(reply: str, gold: str, needed: bool) -> bool:
    if find_spec("math_verify") is None:
        if needed:
            raise ModuleNotFoundError(
                f"The answer {gold!r} is no plain number, so grading needs math-verify. Run `pip install math-verify`."
            )
        return False
    from math_verify import parse, verify

    marked = [reply[m.end() :].strip().split("\n")[0].strip("$.* ") for p in MARKERS[:3] for m in p.finditer(reply)]
    claims = set(boxed(reply) or marked)
    seconds = 5 if threading.current_thread() is threading.main_thread() else None  # its time-out is a signal
    if len(claims) > 1:
        return False
    given = parse(f"${claims.pop()}$" if claims else reply if "$" in reply else f"${reply}$", parsing_timeout=seconds)
    return bool(verify(parse(f"${gold.strip('$')}$", parsing_timeout=seconds), given, timeout_seconds=seconds))
