"""What every task has: a Gymnasium environment and its words."""

import inspect
import re
import string
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from numpy.typing import NDArray

from llmrl_nb.checks import check_count, check_name, check_number
from llmrl_nb.episodes import Episode

MODES = ("choose", "direct", "reason")
Policy = Callable[[Sequence[Any]], NDArray[Any]]  # observations -> probabilities [observations, actions]


class Task:
    """Subclass this, set `env_id`, `actions` and `system_prompt`, and write `describe`.

    Every class attribute is an option: it can be passed as a keyword, and is saved with a run.
    """

    name: str = ""
    env_id: str = ""
    actions: Sequence[str] = ()  # their names, in the environment's own order
    system_prompt: str = ""
    opening: str = "Play."  # the user's one message, in the transcript layout
    prefill: str = "Action:"  # the words just before the action, in choose and direct mode
    modes: Sequence[str] = MODES
    max_steps: int = 100  # invalid replies count towards it
    max_invalid: int = 5  # so many invalid replies in a row forfeit the episode
    invalid_penalty: float = 1.0
    forfeit_reward: float = 0.0  # set it so that giving up pays no better than losing
    optimum: float | None = None  # the best possible mean return, where it is known
    batch_episodes: int = 32  # episodes an update, unless the algorithm says otherwise

    def __init__(self, **options: Any) -> None:
        for key, value in options.items():
            check_name(f"{type(self).__name__} option", key, self.settings)
            setattr(self, key, value)
        for key in ("max_steps", "max_invalid", "batch_episodes"):
            check_count(key, getattr(self, key))
        check_number("invalid_penalty", self.invalid_penalty)

    @property
    def settings(self) -> dict[str, Any]:
        """Every option and its value."""
        plain = (str, int, float, list, tuple, dict, type(None))
        options = inspect.getmembers(type(self), lambda member: isinstance(member, plain))
        values = {key: getattr(self, key) for key, _ in options if not key.startswith("_")}
        return values | {"name": self.name or type(self).__name__}

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        return gymnasium.make(self.env_id, render_mode=render_mode, disable_env_checker=True)

    def describe(self, observation: Any) -> str:
        """The observation in words. Say what is so, never what to do."""
        raise NotImplementedError(f"{type(self).__name__} needs a describe(self, observation) method.")

    def goal(self, observation: Any) -> str:
        """What this episode asks for, if that varies. It joins the system prompt, so it is never dropped."""
        return ""

    def parse(self, text: str) -> int | None:
        """The action that `text` names. Anything but one name, give or take case and punctuation, is None."""
        words = re.sub(r"^\W*action\W*:", "", text.casefold())
        names = [_bare(name) for name in self.actions]
        return names.index(_bare(words)) if _bare(words) in names else None

    def shaping(self, reward: float, terminated: bool) -> float:
        """What to add to a step's reward for learning. Reported returns leave it out."""
        return 0.0

    def success(self, episode: Episode) -> bool:
        return episode.total_reward > 0

    def exact_scores(self, policy: Policy) -> dict[str, float]:
        """Scores that can be worked out without playing. They join a run's summary and never its training."""
        return {}


def _bare(text: str) -> str:
    return " ".join(text.casefold().strip(string.punctuation + string.whitespace).split()) or text.strip()
