"""The BabyAI task: a level, an action set, a wording and a vocabulary."""

from collections.abc import Sequence
from copy import copy
from itertools import count
from statistics import fmean
from typing import Any

import gymnasium
from gymnasium.utils.seeding import np_random
from minigrid.core.constants import COLOR_NAMES

from llmrl_nb.checks import check_count, check_name
from llmrl_nb.episodes import Episode
from llmrl_nb.seeds import derive, env_seed
from llmrl_nb.tasks.babyai import hindsight, text, thinking
from llmrl_nb.tasks.babyai.bot import Bot
from llmrl_nb.tasks.babyai.levels import LEVELS, Level, Quiet, most_distractors, step_limit
from llmrl_nb.tasks.babyai.vocabulary import Vocabulary
from llmrl_nb.tasks.base import Task

ACTIONS = ("turn left", "turn right", "go forward", "pick up", "drop", "toggle", "sleep", "do nothing", "think")
SHORT_ACTIONS = ("left", "right", "forward", "pick", "drop", "toggle", "sleep", "wait", "think")  # a token each
ACTION_SETS = {"restricted": 3, "canonical": 6, "augmented": 9}
OUT_OF_REACH = 10_000  # steps, for a minigrid id, which sets its own limit in each episode
# The words and phrases that a vocabulary may swap, besides those of the task's own prompts.
LEXICON = (
    *ACTIONS, *SHORT_ACTIONS, *COLOR_NAMES, *text.NUMBERS, *text.STATES.values(),
    "key", "ball", "box", "door", "wall", "object", "You see", "You carry", "carried", "in front", "behind", "of you",
    "on your", "step", "steps", "a", "the", "and", "go to", "put", "next to", "then", "after you", "Goal",
    "Action",
)  # fmt: skip


class BabyAI(Task):
    """The task of reaching a goal that is given in words, seeing 7 x 7 cells.

    A success pays 1 - 0.9 * steps / `max_steps`. A room has 6 x 6 free cells. With up to 10 distractors every object
    can be reached, and with more only the goal's must be. A minigrid id keeps its own layouts and limits, and its
    episode counts as lost for the bot if that gives up. The held-out pairs are the yellow box, red key, red door, green
    ball and grey door.

    The actions are turn left, turn right, go forward, pick up, drop and toggle. In the short wording they are left,
    right, forward, pick, drop and toggle. An encoder-decoder model with `history=2`, in the full wording, gets GLAM's
    own prompt.
    """

    name = "babyai"
    system_prompt = "You are in a grid world."
    prefill: Any = None  # `None` is "Action:", or nothing in the short wording.
    max_steps: Any = None  # `None` is the level's own limit.
    level: str = "goto"  # One of the levels, or a minigrid id such as `BabyAI-UnlockLocal-v0`.
    distractors: int | None = None  # Objects beyond the goal's own, at most 30. `None` is 8.
    goals: str = "seen"  # `seen` leaves five pairs of colour and object out of goals. Also `held_out` and `all`.
    action_set: str = "canonical"  # Six actions, the three moves (`restricted`), or nine (`augmented`).
    wording: str = "full"  # GLAM's `full` sentences, or the same facts in `short`.
    sentence_thoughts: bool = False  # Whether a warm start teaches whole sentences in the short wording too.
    vocabulary: str | None = None  # A name in `data/vocabularies/`, or a file's path.

    def __setattr__(self, name: str, value: Any) -> None:
        """Some options are worked out from others, so assigning one sets them all again."""
        if name in vars(self).get("_asked", ()):
            changed = copy(self)
            del changed._asked
            changed._set_options(self._asked | {name: value})
            vars(self).update(vars(changed))
        else:
            super().__setattr__(name, value)

    def _set_options(self, options: dict[str, Any]) -> None:
        self._limit = options.get("max_steps", type(self).max_steps)
        super()._set_options(options | {"max_steps": OUT_OF_REACH if self._limit is None else self._limit})
        asked = {name: value for name, value in super().settings.items() if hasattr(BabyAI, name)}
        check_name("action_set", self.action_set, ACTION_SETS)
        check_name("wording", self.wording, ("full", "short"))
        check_name("set of goals", self.goals, ("seen", "held_out", "all"))
        self._check_level()
        if self._limit is None and self.level in LEVELS:
            self.max_steps = max(map(step_limit, LEVELS[self.level]))
        self._say = Vocabulary(
            self.vocabulary, (*LEXICON, *{self.system_prompt, BabyAI.system_prompt, self.opening, BabyAI.opening})
        )
        if self._say.levels and self.level not in self._say.levels:
            covered = ", ".join(self._say.levels)
            raise ValueError(f"The vocabulary {self.vocabulary!r} covers only {covered}, not {self.level}. Use that.")
        self.actions = self._action_names()
        if self.prefill is None:
            self.prefill = "" if self.wording == "short" else "Action:"
        self.system_prompt, self.opening, self.prefill = map(
            self._say, (self.system_prompt, self.opening, self.prefill)
        )
        self._asked: dict[str, Any] = asked | {"max_steps": self._limit}

    def _check_level(self) -> None:
        if self.level in LEVELS:
            self.distractors = 8 if self.distractors is None else self.distractors
            check_count("distractors", self.distractors, least=0)
            if self.distractors > (most := most_distractors(self.level)):
                raise ValueError(f"The room holds at most {most} distractors in {self.level}, not {self.distractors}.")
            if self.action_set == "restricted" and self.level != "goto":
                raise ValueError(f"The restricted actions only move, which cannot solve {self.level}. Use 'canonical'.")
        elif str(self.level).startswith("BabyAI"):
            check_name("minigrid id", self.level, [name for name in gymnasium.registry if name.startswith("BabyAI")])
            if self.distractors is not None or self.goals == "held_out":
                raise ValueError(f"{self.level} sets its own distractors and goals. Leave those two options out.")
        else:
            check_name("level", self.level, [*LEVELS, "BabyAI-GoToLocal-v0"])

    def _action_names(self) -> Sequence[str]:
        size = ACTION_SETS[self.action_set]
        if self.actions and len(self.actions) != size:
            raise ValueError(f"The {self.action_set} action set needs {size} names, not {len(self.actions)}.")
        names = self.actions or (SHORT_ACTIONS if self.wording == "short" else ACTIONS)[:size]
        return tuple(self._say(full if full in self._say.words else name) for name, full in zip(names, ACTIONS))  # noqa: B905

    @property
    def settings(self) -> dict[str, Any]:
        """The options before a vocabulary or a level filled any in, so that one can be changed alone."""
        return super().settings | vars(self).get("_asked", {})

    def file_contents(self) -> dict[str, Any]:
        return {"vocabulary": sorted(self._say.words.items())} if self.vocabulary else {}

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        if self.level in LEVELS:
            return Quiet(
                Level(self.level, self.distractors or 0, self.goals, self._limit, render_mode), len(self.actions)
            )
        limit = {"max_steps": self._limit} if self._limit else {}
        env = gymnasium.make(self.level, render_mode=render_mode, disable_env_checker=True, **limit)
        return Quiet(env, len(self.actions))

    def goal(self, observation: Any) -> str:
        return "" if self.wording == "short" else self._say(f"Goal: {observation['mission']}.")

    def describe(self, observation: Any) -> str:
        """The short wording ends on the goal, where a small model can look back for the object that it names."""
        if self.wording == "short":
            return self._say(f"{', '.join(text.describe_briefly(observation))}; {observation['mission']}")
        return self._say(", ".join(text.describe(observation)) + ".")

    def success(self, episode: Episode) -> bool:
        """Only reaching the goal pays."""
        return episode.total_reward > 0

    def limits_of_return(self) -> tuple[float, float] | None:
        is_plain = type(self) is BabyAI and self.level in LEVELS and not self.forfeit_reward
        return (0.0, 1.0) if is_plain else None

    def experts(self) -> dict[str, Any]:
        return {"bot": Bot()}

    def evaluation_seed(self, seed: int, number: int) -> int:
        """Where a level mixes kinds of goal, evaluation takes them in turn. A level's first draw is the kind."""
        kinds = len(LEVELS.get(self.level, "x"))
        seeds = (env_seed(derive(seed, n) if n else seed, number, training=False) for n in count())
        return next(each for each in seeds if np_random(each)[0].integers(0, kinds) == number % kinds)

    def breakdown(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """Where a level mixes kinds of goal: each kind's scores. Evaluation takes the kinds in turn."""
        kinds = LEVELS.get(self.level, ())
        if len(kinds) < 2:
            return {}
        figures: dict[str, Any] = {"returns": [round(episode.total_reward, 4) for episode in episodes]}
        for index, kind in enumerate(kinds):
            of_this_kind = [episode for episode in episodes if episode.group % len(kinds) == index]
            if of_this_kind:
                figures[f"{kind}_success"] = fmean(episode.success for episode in of_this_kind)
                figures[f"{kind}_return"] = fmean(episode.total_reward for episode in of_this_kind)
        return figures

    def retell(self, episode: Episode) -> list[Episode]:
        """Only under goals that training could have set, so that held-out pairs and kinds of goal stay unseen."""
        if self.level not in LEVELS:
            raise ValueError(f"Hindsight knows the goals of the levels {', '.join(LEVELS)}, and not of {self.level}.")
        return hindsight.retell(self.make_env(), episode)

    def wandering_odds(self) -> Sequence[float]:
        """Mostly forward and seldom drop, so that the room is crossed and things are carried some way."""
        return 3, 3, 8, 2, 0.5, 2  # left, right, forward, pick up, drop, toggle

    def rule(self, observation: Any) -> int:
        if self.level not in ("goto", "pickup", "goto_or_pickup"):
            raise ValueError(f"The teacher's rule knows go to and pick up, not {self.level}. Set teacher_skill to 0.")
        return thinking.rule(observation)

    def thought(self, observation: Any) -> str:
        brief = self.wording == "short"
        return self._say(thinking.thought(observation, brief, as_sentence=self.sentence_thoughts))

    def is_true(self, thought: str, observation: Any) -> bool | None:
        return None if self.vocabulary else thinking.is_true(thought, observation)
