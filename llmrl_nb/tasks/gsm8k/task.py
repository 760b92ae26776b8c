"""The GSM8K task: a whole solution as one action, or a line at a time."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import gymnasium

from llmrl_nb.checks import check_count, check_name
from llmrl_nb.course_files import home
from llmrl_nb.episodes import Episode
from llmrl_nb.seeds import uniform
from llmrl_nb.tasks.base import WritingTask
from llmrl_nb.tasks.conversations import as_messages, prompt_key
from llmrl_nb.tasks.gsm8k import calculator, sources
from llmrl_nb.tasks.gsm8k.grading import is_correct, is_marked
from llmrl_nb.tasks.gsm8k.problems import Problem
from llmrl_nb.tasks.held_out import HeldOutTask

RANDOM_REWARD_CHANCE = 0.5
REPLY_TOKENS = {False: 256, True: 64}  # by whether the task is stepwise
STOP = {False: (), True: ("\n",)}


class GSM8K(HeldOutTask):
    """Word problems, whose reward is 1 for a right final answer.

    The validation split is the last tenth of the training problems, at most 500, and is never trained on. With
    `split="validation"`, as many again are kept for `validate_every`. A warm start teaches the worked solutions. A
    run's summary holds none of the problems' text, but its `episodes` folder does.
    """

    name = "gsm8k"
    system_prompt = "Solve the problem, one step a line. {calculator}End with 'The answer is: N'."
    max_steps = 10
    problems: str = "auto"  # `gsm8k`, which `auto` means, or the far easier generated `practice` problems.
    data_dir: str | None = None  # A folder with `train` and `test` files, or one file, with a fifth for testing.
    stepwise: bool = False  # Each line of working is an action.
    shots: int = 0  # How many worked examples the prompt has.
    calculator: bool = False  # Completes `<<48/2=` in a reply. Its tokens are not trained.
    lines_left: int | None = None  # Starts with all but so many lines of the working written.
    most_lines: int | None = None  # Trains only on problems whose working is this short.
    random_rewards: bool = False  # Pays training episodes by the toss of a coin, as a control.

    def __setattr__(self, name: str, value: Any) -> None:
        """A reply's limits follow `stepwise`, unless they have been given other values."""
        if name == "stepwise":
            was_stepwise, is_stepwise = bool(vars(self).get(name)), bool(value)
            if self.reply_tokens == REPLY_TOKENS[was_stepwise]:
                self.reply_tokens = REPLY_TOKENS[is_stepwise]
            if self.stop_texts == STOP[was_stepwise]:
                self.stop = STOP[is_stepwise]
        super().__setattr__(name, value)

    def _set_options(self, options: dict[str, Any]) -> None:
        super()._set_options({"stepwise": self.stepwise} | options)  # first, so that a limit among the options wins
        check_name("source of problems", self.problems, ("auto", "gsm8k", "practice"))
        check_name("split", self.split, ("test", "validation", "selection"))
        check_count("shots", self.shots, least=0)
        check_count("lines_left", self.lines_left, optional=True)
        check_count("most_lines", self.most_lines, optional=True)
        if isinstance(self.data_dir, Path):
            self.data_dir = str(self.data_dir)
        if self.problems == "auto" and not self.data_dir:
            self.problems = "gsm8k"
        if self.data_dir and not (source := Path(self.data_dir).expanduser()).exists():
            raise FileNotFoundError(
                f"data_dir {source.absolute()} does not exist. Give a folder of problems, or one file. A relative path "
                "starts in the working directory, which in a notebook is the notebook's own folder."
            )

    def with_options(self, **options: Any) -> Self:
        """The limits follow in a copy. The task is then built anew from that, so that a subclass's __init__ runs."""
        task = WritingTask.with_options(super().with_options(**options))
        task._taught = self._taught
        return task

    @cached_property
    def splits(self) -> sources.Splits:
        """Read on first use."""
        if self.data_dir:
            source = Path(self.data_dir).expanduser()
        else:
            source = home() / "data" / "practice" if self.problems == "practice" else sources.download()
        return sources.read_splits(source, self.split_rule)

    def _problems(self, split: str) -> list[Problem]:
        """If validation gives the final score, as many more are kept out of training, to select a checkpoint."""
        train, validation, test = self.splits
        cut = len(train) - (len(validation) if self._selects_apart else 0)
        return {"train": train[:cut], "selection": train[cut:], "validation": validation, "test": test}[split]

    @property
    def _selects_apart(self) -> bool:
        return self.split != "test" and self.split_rule > 1

    def _keys(self, split: str) -> list[str]:
        if not (problems := self._problems(split)):
            raise ValueError("Fewer than ten training problems leave none for validation. Use split='test'.")
        return [prompt_key(problem.question) for problem in problems]

    def for_validation(self) -> Self:
        return self.with_options(split="selection" if self._selects_apart else "validation")

    def training_prompts(self) -> frozenset[str]:
        return frozenset(prompt_key(problem.question) for problem in (*self.splits.train[: self.shots], *self.pool))

    def examples(self) -> list[dict[str, Any]]:
        return [{"messages": as_messages([self._system_message(), *self._worked(problem)])} for problem in self.pool]

    def file_contents(self) -> dict[str, Any]:
        rows = [[(problem.question, problem.solution, problem.answer) for problem in split] for split in self.splits]
        return {"data_dir": rows}

    def label(self, played: int | None = None) -> str:
        """What a score on this task is a score on."""
        scored = f"{played:,} of " if played and played < len(self._untaught) else ""
        scored += f"{len(self._untaught):,} {self.split} problems"
        scored += f", with all but {self.lines_left} of their lines given" if self.lines_left else ""
        source = "PRACTICE (not GSM8K)" if self.problems == "practice" else "GSM8K"
        return f"{Path(self.data_dir).name if self.data_dir else source}: {scored}"

    @cached_property
    def pool(self) -> list[Problem]:
        """What training draws from. The few-shot examples are not among them."""
        pool = self._problems("train")[self.shots :]
        if self.most_lines:
            pool = [problem for problem in pool if len(self.lines(problem)) - 1 <= self.most_lines]
        if not pool:
            raise ValueError("No training problems are left. Use fewer shots, a higher most_lines, or more problems.")
        return pool

    @property
    def scored(self) -> list[Problem]:
        return self._problems(self.split)

    def lines(self, problem: Problem) -> list[str]:
        """A worked solution as the agent should write it."""
        working = problem.solution if self.calculator else re.sub(r"<<[^<>]*>>", "", problem.solution)
        return [*(f"{line}\n" for line in working.split("\n") if line.strip()), f"The answer is: {problem.answer}"]

    def problem(self, observation: Any) -> Problem:
        return (self.pool if observation["training"] else self.scored)[observation["number"]]

    def row(self, observation: Any) -> dict[str, Any]:
        problem = self.problem(observation)
        return {"question": problem.question, "solution": "".join(self.lines(problem)), "answer": problem.answer}

    def answer_to_show(self, observation: Any) -> str:
        """Only if this task has that very problem at hand, since a viewer must not start a download."""
        if "splits" not in vars(self):
            return ""
        problems = self.pool if observation["training"] else self.scored
        return next((problem.answer for problem in problems if problem.question == observation["question"]), "")

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        return Sheet(self)

    def describe(self, observation: Any) -> str:
        return str(observation["question"])

    def conversation(self, observation: Any) -> tuple[Sequence[tuple[str, str]], str]:
        shots = [message for problem in self.splits.train[: self.shots] for message in self._worked(problem)]
        return [self._system_message(), *shots, ("user", self.describe(observation))], observation["written"]

    def _system_message(self) -> tuple[str, str]:
        return "system", self.system_prompt.replace("{calculator}", "Write sums like <<2+2=4>>4. " * self.calculator)

    def _worked(self, problem: Problem) -> list[tuple[str, str]]:
        return [("user", problem.question), ("assistant", "".join(self.lines(problem)))]

    def grade(self, reply: str, answer: str) -> bool:
        """Whether a reply is paid. A subclass may put another grader here."""
        return is_correct(reply, answer)

    def tool(self, text: str) -> str:
        return calculator.continuation(text) if self.calculator else ""

    @property
    def has_tool(self) -> bool:
        return self.calculator or type(self).tool is not GSM8K.tool or "tool" in vars(self)

    def rule(self, observation: Any) -> str:
        """For a warm start: the rest of the worked solution, or its next line."""
        rest = self.lines(self.problem(observation))[observation["written"].count("\n") :]
        return "".join(rest[: 1 if self.stepwise else None])

    def breakdown(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """A digit for each problem, so that two evaluations can be paired without keeping any text."""
        replies = ["".join(turn.action or "" for turn in e.turns) for e in episodes]
        answers = [self.problem(e.observation).answer for e in episodes]
        flags = {
            "paid": [e.success for e in episodes],
            "correct": list(map(is_correct, replies, answers)),
            "finished": [not e.turns[-1].cut_off and not e.observation["capped"] for e in episodes],
            "formatted": list(map(is_marked, replies)),
        }
        digits = {name: "".join(str(int(flag)) for flag in own) for name, own in flags.items()}
        numbers = [episode.observation["number"] for episode in episodes]
        rates = {f"{name}_rate": fmean(flags[name]) for name in ("finished", "formatted")}
        return {"problems": self.label(len(set(numbers))), "numbers": numbers} | digits | rates


class Sheet(gymnasium.Env[Any, Any]):
    """One problem, and what has been written so far. Odd seeds are evaluation's, and name their problem."""

    def __init__(self, task: GSM8K) -> None:
        self.task = task

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        task, training = self.task, not (seed or 0) % 2
        self.seen: Any = {
            "training": training,
            "number": (seed or 0) // 2 % len(task.pool if training else task.scored),
        }
        self.problem = task.problem(self.seen)
        self.agents_text = ""  # without any lines that it was given
        self.steps = 0
        self.start_seed = seed
        given = task.lines(self.problem)[: -1 - task.lines_left] if task.lines_left else []
        self.seen |= {"question": self.problem.question, "written": "".join(given), "capped": False}
        return self.seen, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Only what the agent wrote is graded. A line with no newline is the end of its turn."""
        self.agents_text += action
        self.steps += 1
        done = not self.task.stepwise or "\n" not in action or is_marked(self.agents_text)
        capped = not done and self.steps >= self.task.max_steps
        self.seen = self.seen | {"written": self.seen["written"] + action, "capped": capped}
        has_ended = done or capped
        return self.seen, float(has_ended and self._is_paid()), has_ended, False, {}

    def _is_paid(self) -> bool:
        if self.task.random_rewards and self.seen["training"]:
            # A group's episodes share their seed, so it is the reply that gives each a toss of its own.
            return uniform("random reward", self.start_seed, self.agents_text) < RANDOM_REWARD_CHANCE
        return bool(self.task.grade(self.agents_text, self.problem.answer))
