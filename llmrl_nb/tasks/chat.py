"""rl.ChatTask: any environment whose observations and actions are text, played as one conversation."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, Self

import gymnasium
import numpy as np

from llmrl_nb.checks import check_count
from llmrl_nb.tasks.base import MODES, close_env
from llmrl_nb.tasks.turn_limit import TurnLimitedTask

Transcript = list[dict[str, str]]  # chat messages. The environment is the user


class ChatTask(TurnLimitedTask):
    """A task for any environment whose observations and actions are text.

    The prompt is the whole conversation so far, and each reply goes to the environment as it was written.

    `make_env()` gives an object with `reset(seed=...) -> (text, info)` and `step(text) ->` Gymnasium's five values.
    `actions` may list well-formed replies. A warm start then teaches them at random, and "choose" picks among them.

    The observation that a subclass's methods get is the list of messages so far. Text in `info["prefix"]` or
    `info["suffix"]` joins the environment's message. Each game has its own states of the global generators of `random`
    and NumPy, which follow from its seed.
    """

    name = "chat"
    modes: Sequence[str] = MODES
    environment: Any = None  # The `make_env` that was given.
    reply_tokens: int = 64
    max_turns: int = 20  # An episode is cut off after so many replies.

    def __init__(
        self,
        make_env: Callable[[], Any],
        system_prompt: str | None = None,
        reply_tokens: int | None = None,
        max_turns: int | None = None,
        **options: Any,
    ) -> None:
        named = {"system_prompt": system_prompt, "reply_tokens": reply_tokens, "max_turns": max_turns}
        options |= {name: value for name, value in named.items() if value is not None}  # a subclass may set the others
        super().__init__(environment=make_env, **options)

    def _set_options(self, options: dict[str, Any]) -> None:
        super()._set_options(options)
        check_count("reply_tokens", self.reply_tokens)
        if not callable(self.environment):
            raise TypeError(
                f"ChatTask plays many games at once, so it needs a function that makes an environment, such as "
                f"MyGame or lambda: gem.make(name), and not {self.environment!r:.80}."
            )

    def with_options(self, **options: Any) -> Self:
        task = copy(self)
        task._set_options(options)
        return task

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        return Conversation(self.environment())

    def describe(self, observation: Transcript) -> str:
        return observation[-1]["content"]

    def conversation(self, observation: Transcript) -> tuple[Sequence[Any], str]:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return system + observation, ""

    def action_of(self, name: str) -> str:
        return name

    def rule(self, observation: Transcript) -> str:
        raise ValueError(
            "A warm start needs replies to teach. Give ChatTask some well-formed ones, as in actions=['1', '2', '3'], "
            "or write a rule(self, observation) method in a subclass."
        )


class Conversation(gymnasium.Env[Any, Any]):
    """Wraps a text environment, so that an observation is everything that has been said."""

    def __init__(self, env: Any) -> None:
        self.env = env

    @property
    def unwrapped(self) -> Any:
        return self.env

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.random_states = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        with self._own_randomness():
            text, info = self._checked(self.env.reset(seed=seed), "reset", "text", "info")
        self.transcript = [_message(text, info)]
        return self.transcript, info

    def step(self, action: str) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        with self._own_randomness():
            result = self._checked(self.env.step(action), "step", "text", "reward", "terminated", "truncated", "info")
        text, reward, terminated, truncated, info = result
        self.transcript = [*self.transcript, {"role": "assistant", "content": action}, _message(text, info)]
        return self.transcript, reward, terminated, truncated, info

    def close(self) -> None:
        close_env(self.env)

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """GEM and TextArena draw from the global generators, which games played side by side must not share."""
        callers_states = _swap_random_states(self.random_states)
        try:
            yield
        finally:
            self.random_states = _swap_random_states(callers_states)

    def _checked(self, result: Any, method: str, *names: str) -> Sequence[Any]:
        if isinstance(result, tuple | list) and len(result) == len(names):
            is_over = any(result[2:4])  # then there may be nothing more to say
            if isinstance(result[0], str) or (is_over and result[0] is None):
                return result
        raise TypeError(f"{type(self.env).__name__}.{method} must return ({', '.join(names)}), not {result!r:.120}.")


def _message(text: str | None, info: dict[str, Any] | None) -> dict[str, str]:
    """GEM gives a part of each observation, such as the board, as the info's prefix or suffix."""
    parts = ((info or {}).get("prefix"), text, (info or {}).get("suffix"))
    return {"role": "user", "content": "\n".join(part for part in parts if part and isinstance(part, str))}


def _swap_random_states(states: tuple[Any, Any]) -> tuple[Any, Any]:
    """Set the states of Python's and NumPy's global generators, and return those that they had."""
    before = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return before
