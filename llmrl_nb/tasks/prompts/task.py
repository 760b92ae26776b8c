"""rl.PromptTask: a table of prompts, functions that score a reply, and tools that the model may call."""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import gymnasium

from llmrl_nb.checks import check_name
from llmrl_nb.episodes import Episode
from llmrl_nb.messages import Message, text_of
from llmrl_nb.tasks.conversations import as_messages, with_system_prompt
from llmrl_nb.tasks.held_out import HeldOutTask, shuffled
from llmrl_nb.tasks.prompts.dialogue import Dialogue, DialogueTask, Recording, is_call, opening
from llmrl_nb.tasks.prompts.rewards import Attempt, Reward, weighted_rewards
from llmrl_nb.tasks.prompts.splits import Split, split_up
from llmrl_nb.tasks.prompts.table import Prompts
from llmrl_nb.tasks.prompts.tools import Tools
from llmrl_nb.tasks.turn_limit import TurnLimitedTask

SPLIT_OF_OPTION = {"data": "train", "test": "test", "validation": "validation"}


class PromptTask(HeldOutTask, TurnLimitedTask, DialogueTask):
    """A task made of a table of prompts, reward functions and tools.

    An episode is one row's prompt, and the reward is the weighted sum of `rewards` on the last reply.

    `data`, `test` and `validation` are each a path, a list of dicts, a DataFrame or a datasets.Dataset, with a
    `prompt` column. A held-out split that is not given is taken from `data`. docs/prompts.md has the rest.

    A message's role is `system`, `user`, `assistant` or `tool`, or one of their usual other names, such as `human` and
    `gpt`. In a CSV or Excel file, a list of messages may be written as JSON. A special token in a message stays text.
    Two prompts match, for keeping the splits apart, if they differ only in case, spacing, Unicode form, system message
    or prefill, unless those last two are what mainly tells the rows apart.

    A reward function that takes `completions` or `completion_ids` is in TRL's form, and may ask for `prompts`,
    `trainer_state` (whose `global_step` counts updates), `log_metric` and `log_extra`. One that takes `completion` may
    be in the form of verifiers, and ask for `prompt`, `answer`, `info` and `state`. In both, a completion is a list of
    messages if the prompt is one, unless a type hint says otherwise. A number in a cell also equals its own text. If a
    function's name is taken among the metrics, its place in the list is added, as in `entropy_3`.

    A row's own `tools` are offered too. With no function to run, a call ends the episode, and a reward can read it in
    the `tool_calls` of the last message of `conversation`. Tools are offered through the model's chat template where
    that can list them, and otherwise in the system message, with calls as JSON in `<tool_call>` tags.
    """

    name = "prompts"
    data: str | None = None  # The table of prompts.
    test: str | None = None  # A table to score on. `None` takes a tenth of `data`.
    validation: str | None = None  # A table to validate on. `None` takes another tenth.
    rewards: Any = ()  # A reward function, or a list of them.
    weights: Sequence[float] | None = None  # A weight for each reward. `None` is 1 each.
    tools: Any = ()  # Functions that the model may call.
    max_turns: int = 4  # The most replies in an episode with tools.
    demonstration: str | None = None  # The column of a good reply, imitated where all of a group's tries fail.
    _updates = (0, 1)  # how many are done, and how many there will be
    _recording: Recording | None = None

    def __init__(
        self, data: Any, test: Any = None, validation: Any = None, rewards: Any = None, **options: Any
    ) -> None:
        self._tables: dict[str, Prompts] = {}
        rewards = type(self).rewards if rewards is None else rewards
        super().__init__(
            **{"tools": type(self).tools} | options, rewards=rewards, data=data, test=test, validation=validation
        )

    def __setattr__(self, name: str, value: Any) -> None:
        """An option takes effect whenever it is set. A table is read, and its option keeps its path alone."""
        if split := SPLIT_OF_OPTION.get(name):
            self._tables = {other: table for other, table in self._tables.items() if other != split}
            if value is not None or split == "train":
                self._tables[split] = Prompts(value, f"the {split} table")
            value = str(value) if isinstance(value, str | Path) else None
        elif name in ("rewards", "tools"):
            value = [value] if callable(value) else list(value or ())
        super().__setattr__(name, value)

    def _set_options(self, options: dict[str, Any]) -> None:
        super()._set_options(options)
        check_name("split", self.split, self.splits)
        Tools(self.tools)
        if self.demonstration is not None:
            self._tables["train"].column(self.demonstration)
        for reward in self._rewards:
            for prompts in self._tables.values():
                reward.check_columns(prompts)

    @cached_property
    def splits(self) -> dict[str, Split]:
        return split_up(self._tables, self.split_rule)

    @property
    def _rewards(self) -> list[Reward]:
        return weighted_rewards(self.rewards, self.weights)

    # The rows.

    def rows(self, split: str) -> list[dict[str, Any]]:
        """A copy of the rows of "train", "validation" or "test"."""
        check_name("split", split, self.splits)
        rows, indices = self.splits[split].prompts.table.rows, self.splits[split].indices
        return [deepcopy(rows[indices[place]]) for place in self._places_untaught(split)]

    def row(self, observation: Any) -> dict[str, Any]:
        """A column that this row lacks is None."""
        prompts = self.splits[observation["split"]].prompts
        return dict.fromkeys(prompts.columns.values()) | deepcopy(prompts.table.rows[observation["row"]])

    def _keys(self, split: str) -> list[str]:
        return [self.splits[split].prompts.keys[index] for index in self.splits[split].indices]

    def training_prompts(self) -> frozenset[str]:
        return frozenset(self._keys("train"))

    def examples(self) -> list[dict[str, Any]]:
        """With a `demonstration`, they are the rows that have one, and otherwise every row with its reference."""
        prompts, indices = self.splits["train"].prompts, self.splits["train"].indices
        column = self.demonstration and prompts.column(self.demonstration)
        return [
            {"messages": prompts.example(index, self.system_prompt, column), "tools": prompts.tools.get(index)}
            for index in indices
            if not column or prompts.reply_in(index, column)
        ]

    def file_contents(self) -> dict[str, Any]:
        return {option: self.splits[split].prompts.digest for option, split in SPLIT_OF_OPTION.items()}

    def for_validation(self) -> Self:
        if self.split == "validation":
            raise ValueError("The prompts that give the final score cannot also choose a checkpoint. Leave split out.")
        return self.with_options(split="validation")

    def training_seed(self, seed: int, number: int) -> int:
        """Every prompt comes once in each epoch, in a new order."""
        size = len(self.splits["train"].indices)
        epoch, place = divmod(number, size)
        return 2 * shuffled(size, seed, epoch)[place]

    def evaluation_size(self, asked: int) -> int:
        return min(asked, len(self._untaught))

    # An episode.

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        return Dialogue(self._opening_of_seed, Tools(self.tools), self.max_turns, self._recording)

    def replaying(self, episodes: Sequence[Episode]) -> Self:
        task = copy(self)
        task._recording = Recording(episodes)
        return task

    def _opening_of_seed(self, seed: int) -> dict[str, Any]:
        name = self.split if seed % 2 else "train"
        indices = self.splits[name].indices
        return self._opening(name, indices[seed // 2 % len(indices)])

    def _opening(self, split: str, index: int) -> dict[str, Any]:
        """The first observation of a row."""
        prompts = self.splits[split].prompts
        messages = with_system_prompt(prompts.asked(index), self.system_prompt)
        tools_json = Tools(self.tools).as_json(prompts.tools.get(index, ()))
        return {"split": split, "row": index} | opening(messages, tools_json)

    def openings_longer_than(self, characters: int) -> Iterator[tuple[str, Any]]:
        """The first observations that might not fit a model's context, longest first, each with its row's name."""
        lengths = [
            (len(split.prompts.texts[index]), name, index)
            for name, split in self.splits.items()
            for index in split.indices
            if len(split.prompts.texts[index]) > characters
        ]
        for _, name, index in sorted(lengths, reverse=True):
            yield self.splits[name].prompts.table.where(index), self._opening(name, index)

    def describe(self, observation: Any) -> str:
        return text_of(as_messages([*observation["prompt"], *observation["written"]])[-1])

    def answer_to_show(self, observation: Any) -> str:
        """From the column `answer`, if the row that was played is still in this task's table."""
        prompts, index = self.splits[observation["split"]].prompts, observation["row"]
        is_same_row = index < len(prompts.texts) and prompts.asked(index)[-1] == as_messages(observation["prompt"])[-1]
        return str(prompts.table.rows[index].get(prompts.columns.get("answer", ""), "")) if is_same_row else ""

    @property
    def tools_json(self) -> str:
        return Tools(self.tools).as_json()

    def rule(self, observation: Any) -> Any:
        raise ValueError(
            "A PromptTask has no teacher for a warm_start or an expert. Give it demonstration='the column of a good "
            "reply', or call rl.finetune(agent, task) first."
        )

    def demonstrated(self, observation: Any) -> list[Message]:
        """The assistant's messages in a training row's demonstration. There are none if its cell is empty."""
        if observation["split"] != "train" or self.demonstration is None:
            return []
        prompts = self.splits["train"].prompts
        messages = prompts.reply_in(observation["row"], prompts.column(self.demonstration))
        return [message for message in messages if message["role"] == "assistant"]

    # Its scores.

    def note_progress(self, update: int, updates: int) -> None:
        self._updates = (update, updates)

    def settle(self, episodes: Sequence[Episode]) -> None:
        """Pay each episode's last turn. A function in TRL's form sees all these replies at once."""
        answered = [episode for episode in episodes if not episode.turns[-1].unanswered]
        if not answered:
            return
        rewards = self._rewards
        attempts = [self._attempt(episode) for episode in answered]
        all_scores = [reward(attempts, self._updates) for reward in rewards]
        for episode, attempt, *scores in zip(answered, attempts, *all_scores, strict=True):
            turn, scored_by = episode.turns[-1], dict(zip(rewards, scores, strict=True))
            turn.reward = sum(reward.weight * (score or 0.0) for reward, score in scored_by.items())
            turn.unscored = all(score is None for score in scores)
            turn.shaping = float(self.shaping(turn.reward, True))
            turn.scores = {reward.name: score for reward, score in scored_by.items()}
            turn.scores |= {name: note for name, note in attempt.notes.items() if name not in turn.scores}
            episode.success = bool(self.success(episode))

    def _attempt(self, episode: Episode) -> Attempt:
        seen = episode.observation
        *earlier, last = seen["written"]
        if is_call(last):  # so there is no answer
            last = last | {"content": "", "as_written": ""}
        token_ids = [token for turn in episode.turns for token in turn.reply_ids]
        return Attempt(
            self.splits[seen["split"]].prompts, seen["row"], [*earlier, last], token_ids, bool(seen["tools"])
        )

    def success(self, episode: Episode) -> bool:
        """The first reward function says whether a reply is right."""
        return _first_score(episode) == 1

    def has_success_rate(self, episodes: Sequence[Episode]) -> bool:
        defines_success = type(self).success is not PromptTask.success
        return defines_success or all(_first_score(episode) in (0, 1) for episode in episodes if episode.scored)

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """Each reward function's mean before weighting, whatever one logged, and the use of tools in an episode."""
        numbers: dict[str, list[float]] = {reward.name: [] for reward in self._rewards}
        for episode in episodes:
            for name, score in (episode.turns[-1].scores or {}).items():
                if isinstance(score, float):
                    numbers.setdefault(name, []).append(score)
        if self.tools:
            numbers["tool_calls"] = [episode.observation["calls"] for episode in episodes]
            numbers["failed_tool_calls"] = [episode.observation["failed_calls"] for episode in episodes]
            numbers["turns"] = [len(episode.turns) for episode in episodes]
        return {name: fmean(values) if values else None for name, values in numbers.items()}

    def breakdown(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        return self.metrics(episodes)


def _first_score(episode: Episode) -> Any:
    return next(iter((episode.turns[-1].scores or {}).values()), 0)
