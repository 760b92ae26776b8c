"""What every task has: a Gymnasium environment and its words."""

import inspect
import re
import string
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Self, cast

import gymnasium
import numpy as np
from numpy.typing import NDArray

from llmrl_nb.arguments import by_name
from llmrl_nb.checks import FLAG_WORDS, as_flag, check_count, check_name, check_number
from llmrl_nb.episodes import Episode
from llmrl_nb.messages import Message
from llmrl_nb.seeds import env_seed

MODES = ("choose", "direct", "reason")  # a WritingTask takes "write" too
PLAIN = (str, int, float, list, tuple, dict, type(None))  # the kinds of class attribute that are options
STEPS_WITH_NO_LIMIT = 100  # in an episode, if neither the task nor its environment says
Policy = Callable[[Sequence[Any]], NDArray[Any]]  # observations -> probabilities [observations, actions]


class _EnvironmentsLimit:
    """The default of `max_steps`. It is looked up on first use, when a subclass is ready to make its environment."""

    def __get__(self, task: "Task | None", owner: type) -> Any:
        return task and task._environments_limit


class Task:
    """A Gymnasium environment, with words for its observations and actions.

    Subclass this, set `env_id`, `actions` and `system_prompt`, and write `describe`. The rest is optional.

    If the actions change from turn to turn, write `choices`. With neither, any text is an action.
    Every class attribute is an option: it can be passed as a keyword, and is saved with a run.

    Unless you write `success`, there is a success rate only where returns look like wins and losses. An episode whose
    prompt outgrows the model's context, or that reaches `max_steps` with any invalid reply, gets `forfeit_reward`.
    """

    name: str = ""  # The name that a profile's `task.name` selects it by.
    env_id: str = ""  # A Gymnasium id, in place of a `make_env` method.
    actions: Sequence[str] = ()  # The actions' names, in the environment's order.
    system_prompt: str = ""  # The prompt's system message.
    opening: str = "Play."  # The user's one message, in the `transcript` layout.
    prefill: str = "Action:"  # The words just before the action, in `choose` and `direct`.
    modes: Sequence[str] = MODES  # The modes in which an agent may play it.
    max_steps: int = cast(int, _EnvironmentsLimit())  # `None` is the environment's own limit, or else 100.
    max_invalid: int = 5  # So many invalid replies in a row forfeit the episode.
    invalid_penalty: float = 1.0  # Taken from the advantage of an invalid reply.
    forfeit_reward: float = 0.0  # Set it to the worst return, so that giving up pays no better than losing.
    optimum: float | None = None  # The best possible mean return, where it is known.
    time_counts: bool = True  # If `False`, GRPO takes equal rewards for a tie, however long each episode took.
    batch_episodes: int = 32  # Episodes in an update, unless the algorithm says otherwise.

    # What every task needs.

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        if not self.env_id:
            raise ValueError(
                f"{type(self).__name__} has no environment. Set its env_id, or write make_env(self, render_mode=None). "
                "For a table of prompts and a reward function, use rl.PromptTask."
            )
        env: Any = gymnasium.make(self.env_id, render_mode=render_mode, disable_env_checker=True)
        if self._sets_a_limit() and env.spec.max_episode_steps:  # which must not end an episode first
            env.set_wrapper_attr("_max_episode_steps", max(env.spec.max_episode_steps, self.max_steps))
        return env

    def describe(self, observation: Any) -> str:
        """The observation in words. Say what is so, never what to do."""
        raise NotImplementedError(f"{type(self).__name__} needs a describe(self, observation) method.")

    # Options.

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        """A subclass's __init__ may take arguments that are no options, and `with_options` must give them again."""
        task = super().__new__(cls)
        vars(task)["_arguments"] = by_name(cls, arguments) | keywords
        return task

    def __init__(self, **options: Any) -> None:
        self._set_options(options)

    def _set_options(self, options: dict[str, Any]) -> None:
        for key, value in options.items():
            check_name(f"{type(self).__name__} option", key, self._option_names())
            if key != "max_steps" or value is not None:
                setattr(self, key, self._as_meant(key, value))
        if self._sets_a_limit():
            check_count("max_steps", self.max_steps)
        check_count("max_invalid", self.max_invalid)
        check_count("batch_episodes", self.batch_episodes)
        check_number("invalid_penalty", self.invalid_penalty)
        are_names = not isinstance(self.actions, str | set | frozenset | dict) and isinstance(self.actions, Iterable)
        if not (are_names and all(isinstance(name, str) and name.strip() for name in self.actions)):
            raise ValueError(
                f"{type(self).__name__}.actions must be a list of names in the environment's order, none of them "
                f"empty, such as ['left', 'right'], not {self.actions!r}."
            )

    def _as_meant(self, option: str, value: Any) -> Any:
        """Text such as "no", given for an option that is True or False by default, becomes what it means."""
        if not (isinstance(getattr(type(self), option), bool) and isinstance(value, str)):
            return value
        may_take_other_text = not type(self).__module__.startswith("llmrl_nb.")
        if may_take_other_text and value.strip().lower() not in FLAG_WORDS:
            return value
        return as_flag(option, value)

    def _option_names(self) -> list[str]:
        members = inspect.getmembers(type(self))
        return [key for key, value in members if isinstance(value, PLAIN) and not key.startswith("_")]

    def _sets_a_limit(self) -> bool:
        return not isinstance(inspect.getattr_static(self, "max_steps"), _EnvironmentsLimit)

    @cached_property
    def _environments_limit(self) -> int:
        env, limits = self.make_env(), []
        for name in ("_max_episode_steps", "max_steps"):  # Gymnasium's TimeLimit, and an environment's own
            with suppress(AttributeError, TypeError):
                limits.append(int(env.get_wrapper_attr(name)))
        close_env(env)
        return limits[0] if limits else STEPS_WITH_NO_LIMIT

    @property
    def settings(self) -> dict[str, Any]:
        """Every option and its value."""
        return {key: getattr(self, key) for key in self._option_names()} | {"name": self.name or type(self).__name__}

    def with_options(self, **options: Any) -> Self:
        """Another form of this task."""
        limit = {} if self._sets_a_limit() else {"max_steps": None}  # its environment may have another
        return type(self)(**vars(self)["_arguments"] | self.settings | limit | options)

    # The agent calls these, to write a prompt and to read a reply.

    def goal(self, observation: Any) -> str:
        """What this episode asks for, if that varies. It joins the system prompt, so it is never dropped."""
        return ""

    def choices(self, observation: Any) -> Sequence[str]:
        """The names of the actions that are open now. One that is not in `actions` reaches the environment as text."""
        return self.actions

    def parse(self, text: str) -> Any:
        """The action that `text` names. Anything but one name, give or take case and punctuation, is None."""
        words = re.sub(r"^\W*action\W*:", "", text, flags=re.IGNORECASE)
        return _find(words, self.actions) if self.actions else words.strip() or None

    def read(self, text: str, observation: Any) -> Any:
        """The action that `text` names, if it is open now."""
        action, names = self.parse(text), self.choices(observation)
        if action is None or names is self.actions or not names:
            return action
        index = _find(self.name_of(action), names)
        return None if index is None else self.action_of(names[index])

    def action_of(self, name: str) -> Any:
        return self.actions.index(name) if name in self.actions else name

    def name_of(self, action: Any) -> str:
        return self.actions[int(action)] if isinstance(action, int | np.integer) and self.actions else str(action)

    @property
    def usable_modes(self) -> Sequence[str]:
        return self.modes

    @property
    def tools_json(self) -> str:
        """The schemas of the tools to offer through the chat template, if there are any."""
        return ""

    # The rollout calls these, as it plays.

    def training_seed(self, seed: int, number: int) -> int:
        """The environment's seed in that training start. It must be even."""
        return env_seed(seed, number, training=True)

    def evaluation_seed(self, seed: int, number: int) -> int:
        """The environment's seed in that evaluation episode. It must be odd, since training has the even ones."""
        return env_seed(seed, number, training=False)

    def observe(self, observation: Any, info: dict[str, Any]) -> Any:
        """What the other methods get as the observation. Add here whatever they need from `info`."""
        return observation

    def shaping(self, reward: float, terminated: bool) -> float:
        """What to add to a step's reward for learning. Reported returns leave it out."""
        return 0.0

    def success(self, episode: Episode) -> bool:
        return episode.total_reward > 0

    def settle(self, episodes: Sequence[Episode]) -> None:
        """Called on episodes that have ended, for a task that works out their rewards together."""

    # An evaluation calls these.

    def without(self, taught: Collection[str]) -> Self:
        """The form of this task whose held-out splits lack the prompts with these keys."""
        return self

    @property
    def left_out(self) -> int:
        """How many prompts `without` took from the evaluated split."""
        return 0

    def evaluation_size(self, asked: int) -> int:
        """How many starts an evaluation plays, if so many are asked for."""
        return asked

    def has_success_rate(self, episodes: Sequence[Episode]) -> bool:
        """Unless the task defines success, only where returns are wins and losses, not grades or sums of steps."""
        if type(self).success is not Task.success:
            return True
        returns = [episode.total_reward for episode in episodes]
        steps_cost = any(turn.reward < 0 for episode in episodes for turn in episode.turns[:-1])
        is_paid_often = any(sum(turn.reward > 0 for turn in episode.turns) > 1 for episode in episodes)
        return (
            not (steps_cost or is_paid_often)
            and all(each % 1 == 0 for each in returns)
            and max(returns, default=0) >= -1
        )

    def limits_of_return(self) -> tuple[float, float] | None:
        """The lowest and the highest return that an episode can have. An interval is cut off there."""
        return None

    def best_return(self) -> float | None:
        """The `optimum`, if it holds for this form of the task."""
        return self.optimum

    def breakdown(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """More figures for an evaluation's summary."""
        return {}

    def exact_scores(self, policy: Policy) -> dict[str, float]:
        """Scores that can be worked out without playing. They join a run's summary and never its training."""
        return {}

    def experts(self) -> dict[str, Any]:
        """Players, by name, whose scores a curve is judged against."""
        return {}

    def answer_to_show(self, observation: Any) -> str:
        """The right answer, if there is one, which rl.watch shows beside a reply."""
        return ""

    # rl.train and its run folder call these.

    def note_progress(self, update: int, updates: int) -> None:
        """Called before each update is played."""

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """More columns for a run's metrics, from the episodes that ended in an update."""
        return {}

    def for_validation(self) -> Self:
        """The form of this task on which to choose among checkpoints. It is played with seeds of its own."""
        return self

    def training_prompts(self) -> frozenset[str]:
        """The `prompt_key` of each prompt that training on this task teaches."""
        return frozenset()

    def scored_set(self) -> str:
        """A digest of the prompts that an evaluation draws from."""
        return ""

    def file_contents(self) -> dict[str, Any]:
        """What the task read from files, by the option that names them. A run notices when this changes."""
        return {}

    def replaying(self, episodes: Sequence[Episode]) -> Self:
        """The form of this task that runs no tool. Each call gets the result that it got in these episodes."""
        return self

    # Imitation calls these: a warm start, rl.finetune, and an algorithm's `imitate`.

    def row(self, observation: Any) -> dict[str, Any]:
        """The row of the task's table that this observation comes from, by column."""
        return {}

    def retell(self, episode: Episode) -> list[Episode]:
        """For hindsight: stretches of this episode, each with the observations of a goal that it happened to reach.

        Give each the number of its kind of goal as its `group`, and rare kinds are imitated as much as common ones.
        """
        raise ValueError(f"imitate='hindsight' needs a retell(self, episode) method. Give {type(self).__name__} one.")

    def wandering_odds(self) -> Sequence[float]:
        """Each action's odds in the random play that hindsight retells. With none, they are equal."""
        return ()

    def examples(self) -> list[dict[str, Any]]:
        """The training rows with their right replies, each as the `messages` of a conversation."""
        raise ValueError(f"{type(self).__name__} has no table of replies to fine-tune on. Use a warm_start.")

    def rule(self, observation: Any) -> Any:
        """A simple policy, for a warm start and as the default expert. It returns an action's index or name."""
        raise ValueError(f"A teacher needs a rule(self, observation) method to follow. Give {type(self).__name__} one.")

    def thought(self, observation: Any) -> str:
        """The thought that a warm start teaches. It may say only what the observation shows."""
        return "I will try something."

    def is_true(self, thought: str, observation: Any) -> bool | None:
        """Whether a thought's claim holds, or None if it makes none that can be checked."""
        return None


class WritingTask(Task):
    """A task whose action is the reply itself, such as a worked solution. It writes its own prompt."""

    modes: Sequence[str] = ("direct", "reason")  # These two are alike here, and `write` always works.
    reply_tokens: int = 256  # The longest reply, unless the agent has a `max_new_tokens`.
    stop: Sequence[str] = ()  # Text that ends a reply, and stays in it.

    @property
    def usable_modes(self) -> Sequence[str]:
        return (*self.modes, "write")

    @property
    def stop_texts(self) -> tuple[str, ...]:
        """`stop` may be one text, which must not be taken for a sequence of letters."""
        return (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)

    def conversation(self, observation: Any) -> tuple[Sequence[Any], str]:
        """The messages, as (role, text) or as dicts, and what the assistant has written so far, if anything."""
        return (("system", self.system_prompt), ("user", self.describe(observation))), ""

    def read(self, text: str, observation: Any) -> Any:
        return text

    def tools_for(self, observation: Any) -> str:
        return self.tools_json

    def action_in(self, message: Message, observation: Any) -> Any:
        """From a reply whose thought and tool calls have been set apart from its content."""
        return self.read(message["content"], observation)

    def tool(self, text: str) -> str:
        """What to write into a reply that has got as far as `text`."""
        return ""

    @property
    def has_tool(self) -> bool:
        """Whether `tool` may write anything. Asking it costs a decoding for each token."""
        return type(self).tool is not WritingTask.tool or "tool" in vars(self)


def _find(text: str, names: Sequence[str]) -> int | None:
    if text.strip() in names:  # such as "+1", which is "-1" but for punctuation
        return list(names).index(text.strip())
    matches = [index for index, name in enumerate(names) if bare(name) == bare(text)]
    return matches[0] if len(matches) == 1 else None


@lru_cache(maxsize=4096)
def bare(text: str) -> str:
    """Without case, or the spaces and punctuation of any language around it."""
    marks = "".join(char for char in text if char.isspace() or unicodedata.category(char).startswith("P"))
    return " ".join(text.casefold().strip(string.punctuation + marks).split()) or text.strip()


def close_env(env: Any) -> None:
    """An environment in Gymnasium's form, such as one of GEM's, need not have the method."""
    if hasattr(env, "close"):
        env.close()


def check_is_task(task: object, where: str) -> None:
    if isinstance(task, type) and issubclass(task, Task):
        raise TypeError(f"{where} takes a task, and not its class. Write {task.__name__}() with its brackets.")
    if not isinstance(task, Task):
        raise TypeError(f"{where} takes a task, such as rl.make_task('blackjack') or MyTask(), not {task!r:.80}.")
