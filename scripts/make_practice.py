"""python scripts/make_practice.py: write data/practice, short word problems in GSM8K's format. It is seeded."""

import json
import random
from pathlib import Path

NAMES = ("Ana", "Ben", "Chen", "Dara", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jun", "Kim", "Leo", "Mia", "Noor", "Omar")
THINGS = ("apples", "pens", "shells", "cards", "stamps", "eggs", "books", "coins", "beads", "plums", "cups", "keys")
# A question, and its steps. {r} is the result of the step before, and {ab} is a times b.
FORMS = (
    ("{who} has {x} {things} and finds {y} more. How many are there now?", "{x}+{y}"),
    ("{who} has {xy} {things} and gives away {y}. How many are left?", "{xy}-{y}"),
    ("{who} has {a} bags with {b} {things} in each. How many {things} is that?", "{a}*{b}"),
    ("{who} shares {ab} {things} equally among {a} friends. How many does each get?", "{ab}/{a}"),
    ("{who} has {xy} {things} and {other} has {x}. How many more does {who} have?", "{xy}-{x}"),
    ("{who} has {x} {things}, which is {y} fewer than {other}. How many does {other} have?", "{x}+{y}"),
    ("{who} has {x} {things}. {other} has {a} times as many. How many does {other} have?", "{x}*{a}"),
    ("{who} packs {ab} {things} into boxes of {b}. How many boxes are filled?", "{ab}/{b}"),
    ("{who} needs {xy} {things} and has {y}. How many are missing?", "{xy}-{y}"),
    ("After losing {y} {things}, {who} has {x}. How many were there at first?", "{x}+{y}"),
    ("{who} buys {a} packs of {b} {things} and loses {c}. How many are left?", "{a}*{b} {r}-{c}"),
    ("{who} has {xy} {things}, sells {y} and buys {c}. How many are there now?", "{xy}-{y} {r}+{c}"),
)


def problem(rng: random.Random) -> dict[str, str]:
    question, steps = rng.choice(FORMS)
    x, y, a, b, c = rng.randint(11, 59), rng.randint(4, 39), rng.randint(3, 9), rng.randint(4, 15), rng.randint(2, 9)
    (who, other), things = rng.sample(NAMES, 2), rng.choice(THINGS)
    words = {
        "who": who,
        "other": other,
        "things": things,
        "x": x,
        "y": y,
        "a": a,
        "b": b,
        "c": c,
        "xy": x + y,
        "ab": a * b,
    }
    lines, result = [], 0
    for step in steps.split():
        sum_ = step.format(**words, r=result)
        sign = next(character for character in sum_ if not character.isdigit())
        left, right = map(int, sum_.split(sign))
        result = {"+": left + right, "-": left - right, "*": left * right, "/": left // right}[sign]
        lines.append(f"That is <<{sum_}={result}>>{result}.")
    return {"question": question.format(**words), "answer": "\n".join([*lines, f"#### {result}"])}


def main() -> None:
    rng, folder = random.Random(0), Path(__file__).resolve().parents[1] / "data" / "practice"
    rows = list({row["question"]: json.dumps(row) + "\n" for row in (problem(rng) for _ in range(2400))}.values())
    for name, part in (("train", rows[:2000]), ("test", rows[2000:2300])):
        (folder / f"{name}.jsonl").write_text("".join(part), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
