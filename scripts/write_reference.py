"""python scripts/write_reference.py: rewrite the generated tables of docs/parameters.md from the source.

A setting's meaning is the comment on its line, or just above it. A name's is its docstring's first paragraph.
"""

import ast
import inspect
import io
import json
import re
import textwrap
import tokenize
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import llmrl_nb as rl
from llmrl_nb.__main__ import build_parser
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.learning.settings import Settings
from llmrl_nb.learning.variants import ALGORITHMS
from llmrl_nb.settings.schema import algorithm_classes
from llmrl_nb.tasks import TASKS
from llmrl_nb.tasks.held_out import HeldOutTask

PAGE = Path(__file__).resolve().parents[1] / "docs" / "parameters.md"
GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
INNER_NAMES = (  # public, though not exported as rl.NAME
    "llmrl_nb.api.train_small",
    "llmrl_nb.baselines.small.SmallLearner",
    "llmrl_nb.checks.check_count",
    "llmrl_nb.checks.check_name",
    "llmrl_nb.course.Exercises",
    "llmrl_nb.course.home",
    "llmrl_nb.course.read_settings",
    "llmrl_nb.learning.credit.Credit",
    "llmrl_nb.learning.credit.standardise",
    "llmrl_nb.llamagym.Agent",
    "llmrl_nb.runs.run.Run",
    "llmrl_nb.tasks.blackjack_solver",
    "llmrl_nb.tasks.babyai.BabyAI",
    "llmrl_nb.tasks.babyai.describe",
    "llmrl_nb.tasks.gsm8k.GSM8K",
    "llmrl_nb.tasks.gsm8k.calculator",
    "llmrl_nb.tasks.gsm8k.is_correct",
    "llmrl_nb.tasks.gsm8k.load_problems",
    "llmrl_nb.trl_bridge.quiet_trl",
)


def table(heading: str, meanings: Mapping[str, str]) -> str:
    cells = {name: meaning.replace("|", r"\|") for name, meaning in meanings.items()}
    rows = [f"| `{name}` | {cell} |" for name, cell in cells.items()]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *rows])


def defaults_of(owner: Any) -> dict[str, Any]:
    """The settings of a function, a task or an algorithm."""
    if inspect.isfunction(owner):
        parameters = inspect.signature(owner).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}
    if is_dataclass(owner):
        return {field.name: field.default for field in fields(owner)}
    annotated = [name for base in reversed(owner.__mro__) for name in inspect.get_annotations(base)]
    return {name: getattr(owner, name) for name in annotated if not name.startswith("_")}


def comments_of(owner: Any) -> dict[str, str]:
    """The comment on each parameter of a function, or on each attribute in a class's own body."""
    source = textwrap.dedent(inspect.getsource(owner))
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}
    alone = {line for line, token in comments.items() if token.line.lstrip().startswith("#")}
    found = {}
    for name, line in _declarations(ast.parse(source).body[0]):
        first = line
        while first - 1 in alone:
            first -= 1
        lines = [line] if line in comments else range(first, line)
        found[name] = " ".join(comments[number].string.lstrip("# ") for number in lines)
    return {name: comment for name, comment in found.items() if comment}


def _declarations(definition: ast.stmt) -> Iterable[tuple[str, int]]:
    """Each name, with the number of its line."""
    if isinstance(definition, ast.FunctionDef):
        for parameter in (*definition.args.args, *definition.args.kwonlyargs):
            yield parameter.arg, parameter.lineno
    elif isinstance(definition, ast.ClassDef):
        for statement in definition.body:
            if isinstance(statement, ast.AnnAssign):
                yield ast.unparse(statement.target), statement.lineno
            elif isinstance(statement, ast.Assign):
                yield ast.unparse(statement.targets[0]), statement.lineno


def as_keyword(name: str, default: Any) -> str:
    if default is MISSING:
        return name
    return f"{name}={json.dumps(default) if isinstance(default, str) else repr(default)}"


def describe(title: str, owner: Any, inherited: Mapping[str, Any]) -> str:
    """A table of the settings that are its own, and a sentence on the defaults that it changes."""
    comments, defaults = comments_of(owner), defaults_of(owner)
    if unexplained := defaults.keys() - inherited.keys() - comments.keys():
        raise ValueError(f"Give each of these settings of {owner.__qualname__} a comment: {sorted(unexplained)}")
    rows = {as_keyword(name, default): comments[name] for name, default in defaults.items() if name in comments}
    changed = {name: value for name, value in defaults.items() if name not in comments and value != inherited[name]}
    if inspect.isclass(owner) and issubclass(owner, rl.Task):  # every task has words of its own
        changed = {name: value for name, value in changed.items() if isinstance(value, int | float)}
    keywords = ", ".join(f"`{as_keyword(name, value)}`" for name, value in changed.items())
    parts = [table(title, rows)] if rows else []
    if changed:
        parts.append(f"Other defaults ({title}): {keywords}.")
    return "\n\n".join(parts)


def family(titles: Mapping[type, str]) -> str:
    """Each class is described by how it differs from its nearest base among them."""
    parts = []
    for owner, title in titles.items():
        base = next((base for base in owner.__mro__[1:] if base in titles), None)
        parts.append(describe(title, owner, defaults_of(base) if base else {}))
    return "\n\n".join(parts)


def settings() -> str:
    tasks: dict[type, str] = {rl.Task: "Every task", rl.WritingTask: "WritingTask", rl.ChatTask: "ChatTask"}
    tasks |= {HeldOutTask: "PromptTask and GSM8K", rl.PromptTask: "PromptTask"}
    tasks |= {task: task.__name__ for task in TASKS.values()}
    algorithms: dict[type, str] = {Settings: "Every algorithm"}
    for algorithm in (*ALGORITHMS.values(), rl.Distill, *algorithm_classes().values()):
        if issubclass(algorithm, SmallLearner):
            algorithms[SmallLearner] = "SmallLearner"
        algorithms[algorithm] = algorithm.__name__
    sections = {
        "agent": describe("`rl.Agent`", rl.Agent.__init__, {}),
        "algorithm": family(algorithms),
        "train": describe("`rl.train`", rl.train, {}),
        "task": family(tasks),
    }
    return "\n\n".join(f"### `{section}.`\n\n{text}" for section, text in sections.items())


def summary(item: Any) -> str:
    if not item.__doc__:
        raise ValueError(f"Give {item.__name__} a docstring.")
    return " ".join(inspect.cleandoc(item.__doc__).split("\n\n")[0].split())


def names() -> str:
    exported = {f"rl.{name}": summary(getattr(rl, name)) for name in sorted(rl.__all__)}
    inner = {name: summary(resolve_name(name)) for name in INNER_NAMES}
    return f"{table('After `import llmrl_nb as rl`', exported)}\n\n{table('Imported from its module', inner)}"


def commands() -> str:
    (subcommands,) = (action for action in build_parser()._actions if action.metavar == "COMMAND")
    listed = subcommands._get_subactions()  # type: ignore[attr-defined]
    return table("Command", {f"llmrl-nb {each.dest}": f"{each.help[0].upper()}{each.help[1:]}." for each in listed})


def rewritten(page: str) -> str:
    writers = {"settings": settings, "names": names, "commands": commands}
    return GENERATED.sub(lambda match: f"{match[1]}\n{writers[match[2]]()}\n\n{match[3]}", page)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
