"""Calling the user's reward functions, in the one-reply form, in TRL's or in that of verifiers."""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from llmrl_nb.messages import Message
from llmrl_nb.tasks.prompts.awaiting import awaited
from llmrl_nb.tasks.prompts.cells import Completion, as_argument
from llmrl_nb.tasks.prompts.table import Prompts
from llmrl_nb.tasks.tables import column_key

TRL_EXTRAS = ("completions", "prompts", "completion_ids", "trainer_state", "log_extra", "log_metric")
VERIFIERS_EXTRAS = ("prompt", "info", "state")
WRONG_TYPE = (AttributeError, TypeError)  # what code for messages raises on text, or the reverse
WAY_ON = "Mend the function, and repeat the call with accept_changes=True to carry on from the last update."
# The package's own columns of metrics and keys of summaries, which no reward function's name may take.
PACKAGES_NAME = re.compile(
    "update|env_steps|tokens|seconds|steps|episodes|turns|mean_return|interval|success_(rate|interval)|pass_at"
    "|reward_per_step|(invalid|cut_off)_rate|(prompt|reply)_tokens|(distinct|overlong)_prompts|unscored|taught_left_out"
    "|(failed_)?tool_calls|validation_(return|success)|(state|blank|swap)_effect"
    "|thought_(words|variety|restates|true|unchecked|dependence)|exact_(sampled_)?return"
    "|zero_advantage|(policy|value)_loss|entropy|(approx_|update_)?kl|kl_coefficient|clip_fraction|update_kept"
    "|explained_variance|grad_norm|lr|imitation_(share|loss)|wandering_steps|teacher_kl"
)
Progress = tuple[int, int]  # how many updates are done, and how many there will be


@dataclass
class Attempt:
    """A finished episode, as a reward function sees it."""

    prompts: Prompts
    index: int  # of its row
    written: list[Message]  # all that followed the prompt, tool calls and results included
    token_ids: list[int]
    has_tools: bool
    notes: dict[str, Any] = field(default_factory=dict)  # whatever a function in TRL's form logged

    @property
    def reply(self) -> str:
        return str(self.written[-1]["content"])

    def column(self, name: str) -> Any:
        return as_argument(self.prompts.table.rows[self.index].get(self.prompts.columns.get(column_key(name), name)))

    @property
    def is_chat(self) -> bool:
        """Whether the row gives its prompt as a conversation, or offers tools."""
        return not isinstance(self.prompts.cells[self.index], str) or self.index in self.prompts.tools

    def exchange(self, as_chat: bool, with_thought: bool = False) -> tuple[Any, Any]:
        """The prompt and the completion, as messages or as text. `with_thought` leaves that in the text."""
        written = [{key: each[key] for key in each if key not in ("as_written", "malformed")} for each in self.written]
        if with_thought:
            written[-1]["content"] = self.written[-1].get("as_written", self.reply)
        if as_chat:
            return deepcopy(self.prompts.asked(self.index)), Completion(deepcopy(written))
        cell = self.prompts.cells[self.index]
        return cell if isinstance(cell, str) else self.prompts.texts[self.index], written[-1]["content"]

    def padded(self) -> "Attempt":
        """The same, with a reply that is not empty."""
        *earlier, last = self.written
        return replace(self, written=[*earlier, {"role": last["role"], "content": self.reply or " "}], notes={})

    def __str__(self) -> str:
        return f"{self.prompts.table.where(self.index)}, for the reply {self.reply!r:.300}"


class Reward:
    def __init__(self, function: Callable[..., Any], name: str, weight: float) -> None:
        self.function = function
        self.name = name
        self.weight = weight
        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        names = [each.name for each in named]
        self.takes_any_column = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if not (named or self.takes_any_column):
            raise ValueError(f"The reward function {name} takes no reply. Write it as def {name}(reply, ...).")
        # The reply is the first argument, unless another is called so. TRL's form need not take it at all.
        called_so = [each for each in ("completions", "reply", "completion") if each in names]
        is_trls = not names or any(each in TRL_EXTRAS for each in names)
        self.reply_name = called_so[0] if called_so else "completions" if is_trls else names[0]
        self.is_batched = self.reply_name == "completions"
        self.parameters = {each.name: each for each in named}
        self.extras = {"completions": TRL_EXTRAS, "completion": ("conversation", *VERIFIERS_EXTRAS)}.get(
            self.reply_name, ("conversation",)
        )

    def check_columns(self, prompts: Prompts) -> None:
        """Every argument without a default must be a column, which every row must have."""
        table = prompts.table
        for name, parameter in self.parameters.items():
            if parameter.default is not parameter.empty or name in (self.reply_name, *self.extras):
                continue
            column = prompts.columns.get(column_key(name))
            if column is None:
                nearest = get_close_matches(name, prompts.columns, n=1)
                raise ValueError(
                    f"The reward function {self.name} takes `{name}`, which is no column of {table.name}."
                    + (f" Did you mean `{nearest[0]}`?" if nearest else "")
                    + f" Its columns are: {', '.join(prompts.columns)}."
                )
            lacking = next((index for index, row in enumerate(table.rows) if column not in row), None)
            if lacking is not None:
                raise ValueError(f"{table.where(lacking)} has no `{column}`, which {self.name} takes. Fill it in.")

    def __call__(self, attempts: Sequence[Attempt], progress: Progress) -> list[float | None]:
        """A number for each attempt, or None where a function in TRL's form does not apply."""
        if not self.is_batched:
            return [self._checked(self._of_one(each), each) for each in attempts]
        scores = self._of_all(attempts, progress)
        return [
            None if score is None else self._checked(score, each) for score, each in zip(scores, attempts, strict=True)
        ]

    def _column_names(self, prompts: Prompts) -> list[str]:
        asked = [name for name in self.parameters if column_key(name) in prompts.columns and name != self.reply_name]
        if not self.takes_any_column:
            return asked
        not_offered = {*map(column_key, asked), self.reply_name, *TRL_EXTRAS}
        if self.is_batched:
            not_offered.add("prompt")  # TRL passes that as `prompts`
        return asked + [str(column) for key, column in prompts.columns.items() if key not in not_offered]

    def _in_its_form(self, call: Callable[[Sequence[Attempt], bool], Any], attempts: Sequence[Attempt]) -> Any:
        """A completion is messages or text, as the function's type hint says, or else as the prompt is.

        A function that fails on that type is given the other, since it may have been written for another table.
        """
        hint = str(getattr(self.parameters.get(self.reply_name), "annotation", ""))
        names_messages = re.search("dict|message" if self.is_batched else "list|message", hint, re.IGNORECASE)
        as_chat = bool(names_messages) or (any(each.is_chat for each in attempts) and not re.search(r"\bstr\b", hint))
        try:
            try:
                return call(attempts, as_chat)
            except IndexError:  # an empty text causes that in either kind of function, so see what a longer one does
                call([each.padded() for each in attempts], as_chat)
                raise
        except WRONG_TYPE:
            with suppress(*WRONG_TYPE):
                return call(attempts, not as_chat)
            raise

    def _of_one(self, attempt: Attempt) -> Any:
        try:
            if self.reply_name == "completion":
                return self._in_its_form(self._call_with_one, [attempt])
            return self._call_with_one([attempt], as_chat=False)
        except Exception as error:
            raise RuntimeError(f"The reward function {self.name} raised {error!r} on {attempt}. {WAY_ON}") from error

    def _call_with_one(self, attempts: Sequence[Attempt], as_chat: bool) -> Any:
        (attempt,) = attempts
        arguments = {name: attempt.column(name) for name in self._column_names(attempt.prompts)}
        prompt, reply = attempt.exchange(as_chat)
        if "conversation" in self.parameters:
            arguments.setdefault("conversation", list(chain(*attempt.exchange(as_chat=True))))
        if self.reply_name == "completion":
            row = {"prompt": prompt, "answer": attempt.column("answer"), "info": attempt.column("info") or {}}
            extras = row | {"state": row | {"completion": reply}}
            arguments = self._asked_for(extras) | arguments | self._asked_for({"prompt": prompt} if as_chat else {})
        if self.parameters[self.reply_name].kind is inspect.Parameter.POSITIONAL_ONLY:
            return awaited(self.function(reply, **arguments))
        return awaited(self.function(**{self.reply_name: reply}, **arguments))

    def _asked_for(self, extras: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in extras.items() if self.takes_any_column or name in self.parameters}

    def _of_all(self, attempts: Sequence[Attempt], progress: Progress) -> Sequence[Any]:
        try:
            scores = self._in_its_form(partial(self._call_as_trl_does, progress), attempts)
        except Exception as error:
            culprit = next((each for each in attempts if self._raises_on(each, progress)), None)
            where = culprit or f"a batch that begins with {attempts[0]}"
            raise RuntimeError(f"The reward function {self.name} raised {error!r} on {where}. {WAY_ON}") from error
        scores = scores.tolist() if hasattr(scores, "tolist") else scores
        if not isinstance(scores, list | tuple) or len(scores) != len(attempts):
            raise ValueError(
                f"The reward function {self.name} takes `completions`, so it must return a list with a number for each "
                f"of the {len(attempts)}, not {scores!r:.80}. {WAY_ON}"
            )
        return scores

    def _raises_on(self, attempt: Attempt, progress: Progress) -> bool:
        try:
            self._in_its_form(partial(self._call_as_trl_does, progress), [attempt])
        except Exception:
            return True
        return False

    def _call_as_trl_does(self, progress: Progress, attempts: Sequence[Attempt], as_chat: bool) -> Any:
        from transformers import TrainerState

        def log_extra(name: str, values: Sequence[Any]) -> None:
            for attempt, value in zip(attempts, values, strict=False):
                attempt.notes[name] = str(value)

        def log_metric(name: str, value: float) -> None:
            for attempt in attempts:
                attempt.notes[f"logged_{name}" if PACKAGES_NAME.fullmatch(name) else name] = float(value)

        # TRL parses a reply only if there are tools, so its own rewards look for the thought in the text.
        exchanges = [attempt.exchange(as_chat, with_thought=not attempt.has_tools) for attempt in attempts]
        prompts, completions = zip(*exchanges, strict=True)
        extras = {
            "prompts": list(prompts),
            "completions": list(completions),
            "completion_ids": [list(attempt.token_ids) for attempt in attempts],
            "trainer_state": TrainerState(global_step=progress[0], max_steps=progress[1]),
            "log_extra": log_extra,
            "log_metric": log_metric,
        }
        arguments = {name: [each.column(name) for each in attempts] for name in self._column_names(attempts[0].prompts)}
        return awaited(self.function(**arguments | self._asked_for(extras)))

    def _checked(self, score: Any, attempt: Attempt) -> float:
        is_number = hasattr(score, "__float__") and not isinstance(score, str) and not getattr(score, "shape", ())
        if not (is_number and math.isfinite(score)):
            raise ValueError(
                f"The reward function {self.name} returned {score!r:.80} on {attempt}. "
                f"It must return a finite number. {WAY_ON}"
            )
        return float(score)


def weighted_rewards(functions: Sequence[Any], weights: Any) -> list[Reward]:
    """Each under its own name. A lambda is numbered, and so is a name that is taken."""
    weights = [1.0] * len(functions) if weights is None else weights
    are_numbers = np.ndim(weights) == 1 and all(isinstance(each, Real) and math.isfinite(each) for each in weights)
    if not are_numbers or len(weights) != len(functions):
        raise ValueError(
            f"weights must be a list of a number for each of the {len(functions)} rewards, not {weights!r}."
        )
    rewards: dict[str, Reward] = {}
    for number, (function, weight) in enumerate(zip(functions, weights, strict=True), start=1):
        if not callable(function):
            raise TypeError(
                f"rewards must be functions, such as rewards=[exact] with no brackets after it, not {function!r}."
            )
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        name = f"reward_{number}" if name == "<lambda>" else name
        while name in rewards or PACKAGES_NAME.fullmatch(name):
            name = f"{name}_{number}"
        rewards[name] = Reward(function, name, float(weight))
    return list(rewards.values())
