"""The settings that every algorithm has, and their checks. docs/parameters.md lists them with their comments."""

import inspect
import json
import re
import warnings
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.arguments import by_name, init_parameters
from llmrl_nb.checks import as_flag, check_count, check_name, check_number
from llmrl_nb.tasks import PromptTask, Task

LORA_LR = 5e-4
WRITING_LORA_LR = 1e-3
ALL_WEIGHTS_LR = 1e-5
MOST_WRITTEN_EPISODES = 32  # an update, by default: a written reply costs far more than a choice

# Written replies need other defaults than games do. Whitening is measured on early replies, and takes oversized steps
# on the kinds of token that come later. Over a whole vocabulary, an entropy bonus rewards rambling. And replies often
# have to change a great deal, which a trust region would slow.
GAME_DEFAULTS = {"whiten": True, "entropy": 0.02, "max_kl": 0.03}
WRITING_DEFAULTS = {"whiten": False, "entropy": 0.0, "max_kl": None}

NAMES_IN_TRL = {
    "learning_rate": "lr",
    "beta": "kl",
    "epsilon": "clip",
    "num_generations": "group_size",
    "num_iterations": "epochs",
    "max_completion_length": "the task's reply_tokens",
}

OPTIONAL_COUNTS = ("episodes", "horizon", "refresh", "replayed", "whiten_every", "imitated", "wanderings")
COUNTS = ("epochs", "minibatches", *OPTIONAL_COUNTS)
SHARES = ("gamma", "lam", "token_lam")
NUMBERS = ("lr", "clip", "entropy", "kl", "kl_target", "max_kl", "max_grad_norm", "value_weight", "length_cost")
MAY_BE_NONE = ("lr", "entropy", "kl_target", "max_kl", *OPTIONAL_COUNTS)


class Needs:
    """What an algorithm declares to the loop. A subclass may turn any of these into a setting."""

    group_size: int = 1  # so many episodes are played from each start
    horizon: int | None = None  # so many steps are played in each game an update. None plays whole episodes
    has_critic: bool = False  # if so, the state in which an episode was cut off is given a value
    value_weight: float = 0.5  # of the critic's loss
    redraws: int = 0  # how many more times to play, in place of the groups that `select` left out
    replay: int = 0  # so many turns are kept for later updates
    replayed: int | None = None  # and so many of them join each one
    has_teacher: bool = False  # if so, every turn is learned from, even where no reward scored it
    has_ratio: bool = True  # if not, the loss never reads the old log-probabilities
    unreported: ClassVar[tuple[str, ...]] = ()  # metrics that would mislead

    def freeze_teacher(self, agent: Agent) -> dict[str, Tensor]:
        """Called as training begins. Returns the weights of any copy of `agent`, which a checkpoint must keep."""
        return {}


class IgnoredSetting(UserWarning):
    """A setting was given that has no effect."""


@dataclass(kw_only=True)
class Settings(Needs):
    """`episodes`, `lr`, `entropy`, `whiten` and `max_kl` depend on the agent and the task: see `with_defaults`."""

    episodes: int | None = None  # Episodes in an update. `None` is the task's, or 32 for written replies.
    gamma: float = 0.99  # The discount.
    # Adam's peak rate. `None` is 5e-4, or 1e-3 in `write` mode or on a table, or 1e-5 for all weights.
    lr: float | None = None
    epochs: int = 1  # Passes over each batch.
    minibatches: int = 4  # Steps in each pass. A prompt's turns share one, so with only two or three prompts, use 1.
    clip: float = 0.2  # How far the ratio may move from 1 before the loss is clipped.
    entropy: float | None = None  # The entropy bonus. `None` is 0.02, or 0 in `write` mode or on a table.
    kl: float = 0.0  # The penalty for leaving the reference, which is the policy that RL started from.
    kl_target: float | None = None  # Adapts the KL penalty's weight, to hold the KL near this.
    refresh: int | None = None  # Makes the present policy the reference, every so many updates.
    length_cost: float = 0.0  # Taken from a turn's advantage for each token beyond the batch's mean length.
    # The most that one update may move the policy. `auto` is 0.03, or `None` (no limit) in `write` mode or on a table.
    max_kl: float | Literal["auto"] | None = "auto"
    max_grad_norm: float = 1.0  # The gradient is clipped to this norm.
    # Whether Adam's steps are whitened. `None` is `True`, except in `write` mode or on a table.
    whiten: bool | None = None
    whiten_every: int | None = None  # Measures the whitening again every so many updates, as new states appear.
    imitate: str | None = None  # Each update also imitates the task's `expert`, or its retellings in `hindsight`.
    imitated: int | None = None  # The most states of a game that an update imitates. `None` is as many as it played.
    # Hindsight also retells so many episodes of random play an update, in the task and in each stage of a curriculum.
    wanderings: int | None = None

    if TYPE_CHECKING:  # which keeps it from being a setting
        _given: dict[str, Any] = field(init=False)

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        known = dict.fromkeys([*(setting.name for setting in fields(cls)), *init_parameters(cls)])
        for name in [name for name in settings if name not in known]:
            if name in NAMES_IN_TRL:
                raise ValueError(f"Unknown {cls.__name__} setting {name!r}. Here that is {NAMES_IN_TRL[name]}.")
            if name in vars(cls):
                raise ValueError(f"To set {name}, give it a type and make {cls.__name__} a @dataclass(kw_only=True).")
            check_name(f"{cls.__name__} setting", name, known)
        instance = super().__new__(cls)
        instance._given = by_name(cls, arguments) | settings
        return instance

    def __post_init__(self) -> None:
        self._apply_class_attributes()
        self.whiten = None if self.whiten is None else as_flag("whiten", self.whiten)
        for name, value in vars(self).items():
            if (value is None and name in MAY_BE_NONE) or (name == "max_kl" and value == "auto"):
                continue
            if name in COUNTS:
                check_count(name, value)
            elif name in SHARES:
                check_number(name, value, most=1)
            elif name in NUMBERS:
                check_number(name, value)
        if not self.max_grad_norm:
            raise ValueError("max_grad_norm=0 would clip every gradient to nothing. To not clip, use a large number.")
        check_name("source to imitate", self.imitate or "expert", ("expert", "hindsight"))
        if self.refresh and not self.kl:
            raise ValueError("refresh renews the reference of the KL penalty. Set kl above 0 too.")
        if self.kl_target is not None and not (self.kl and self.kl_target):
            raise ValueError("kl_target adapts the KL coefficient from its first value. Set both kl and it above 0.")
        self._warn_of_ignored_settings()

    def ignored_settings(self) -> tuple[str, ...]:
        """The settings that have no effect, given the values of the others."""
        return ()

    def with_defaults(self, agent: Agent, task: Task | None = None) -> Self:
        """A copy, with the settings that were left open filled in."""
        is_writing = agent.mode == "write" or isinstance(task, PromptTask)
        defaults: dict[str, Any] = dict(WRITING_DEFAULTS if is_writing else GAME_DEFAULTS)
        defaults["lr"] = WRITING_LORA_LR if is_writing else LORA_LR
        if not agent.settings["lora_rank"]:
            defaults["lr"] = ALL_WEIGHTS_LR
        episodes = (task or Task).batch_episodes
        if agent.mode_for(task).writes:
            episodes = min(episodes, MOST_WRITTEN_EPISODES)
        defaults["episodes"] = episodes + -episodes % self.group_size  # up to a whole number of groups
        # A field's default in this class is the value that leaves it open.
        filled_in = {name: value for name, value in defaults.items() if getattr(self, name) == getattr(Settings, name)}
        return self._rebuilt(filled_in)

    def _rebuilt(self, changes: dict[str, Any]) -> Self:
        """It is built anew, so that it shares no state with this one. Whatever was assigned since is carried over."""
        settings = {setting.name: getattr(self, setting.name) for setting in fields(self) if setting.init}
        with warnings.catch_warnings(action="ignore", category=IgnoredSetting):  # it was said of the original
            as_built = vars(type(self)(**self._given))
            copy = type(self)(**self._given | settings | changes)
        for name, value in vars(self).items():
            if name not in settings and _looks(value) != _looks(as_built.get(name, MISSING)):
                setattr(copy, name, value)
        return copy

    def _check_whole_groups(self) -> None:
        if self.episodes and self.episodes % self.group_size:
            raise ValueError(f"Make episodes ({self.episodes}) a multiple of group_size ({self.group_size}).")

    def _apply_class_attributes(self) -> None:
        """A subclass may say `entropy = 0.0`, as a task does, though a dataclass would take no notice of that."""
        for setting in fields(self):
            class_value = getattr(type(self), setting.name, MISSING)
            overridden = setting.default is not MISSING and class_value is not setting.default
            if overridden and setting.name not in self._given and getattr(self, setting.name) is setting.default:
                setattr(self, setting.name, class_value)

    def _warn_of_ignored_settings(self) -> None:
        users_classes = [kind for kind in type(self).__mro__ if not kind.__module__.startswith("llmrl_nb.")]
        users_names = [name for kind in users_classes for name, item in vars(kind).items() if inspect.isfunction(item)]
        if any(not name.startswith("__") for name in users_names):
            return  # a method of the user's own may read any setting
        defaults = {setting.name: setting.default for setting in fields(self)}
        is_idle = {
            "whiten_every": self.whiten is False,
            "imitated": not self.imitate,
            "wanderings": self.imitate != "hindsight",
        }
        idle_settings = [name for name in is_idle if is_idle[name]]
        for name in (*self.ignored_settings(), *idle_settings):
            if getattr(self, name) != defaults[name]:
                message = f"{name} has no effect on {type(self).__name__} with these settings. Leave it out."
                warnings.warn(message, IgnoredSetting, stacklevel=1)


def attributes_as_json(algorithm: Settings) -> dict[str, str]:
    """Those that JSON can hold. A checkpoint keeps the ones that training has changed, such as a running mean."""
    texts = {}
    for name, value in vars(algorithm).items():
        with suppress(TypeError, ValueError):
            text = json.dumps(value)
            if isinstance(value, float) or repr(json.loads(text)) == repr(value):
                texts[name] = text
    return texts


def _looks(value: Any) -> str:
    """Its repr, without any memory address."""
    return re.sub(r" at 0x\w+", "", repr(value))
