"""The settings that every algorithm has, and their checks. docs/parameters.md explains each."""

import inspect
import warnings
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from llmrl_nb.agent import Agent
from llmrl_nb.checks import as_flag, check_count, check_name, check_number
from llmrl_nb.tasks import PromptTask, Task

LORA_LR = 5e-4
ALL_WEIGHTS_LR = 1e-5
MOST_WRITTEN_EPISODES = 32  # an update, by default: a written reply costs far more than a choice

# The other defaults were tuned on games. docs/prompts.md says why written replies need these.
WRITING_DEFAULTS = {"lr": 1e-3, "whiten": False, "entropy": 0.0, "max_kl": None}

COUNTS = ("episodes", "epochs", "minibatches", "horizon", "refresh", "replayed", "whiten_every")
SHARES = ("gamma", "lam", "token_lam")
NUMBERS = ("lr", "clip", "entropy", "kl", "kl_target", "max_kl", "max_grad_norm", "value_weight", "length_cost")
MAY_BE_NONE = ("episodes", "horizon", "lr", "kl_target", "max_kl", "refresh", "replayed", "whiten_every")


class Needs:
    """What an algorithm declares to the loop. A subclass may turn any of these into a setting."""

    group_size: int = 1  # so many episodes are played from each start
    horizon: int | None = None  # so many steps are played in each game an update. None plays whole episodes
    has_critic: bool = False  # if so, the state in which an episode was cut off is given a value
    value_weight: float = 0.5  # of the critic's loss
    redraws: int = 0  # how many more times to play, in place of the groups that `select` left out
    replay: int = 0  # so many turns are kept for later updates
    replayed: int | None = None  # and so many of them join each one
    unreported: ClassVar[tuple[str, ...]] = ()  # metrics that would mislead


class IgnoredSetting(UserWarning):
    """A setting was given that has no effect."""


@dataclass(kw_only=True)
class Settings(Needs):
    episodes: int | None = None  # an update; None is the task's own figure
    gamma: float = 0.99
    lr: float | None = None  # None is LORA_LR or ALL_WEIGHTS_LR
    epochs: int = 1
    minibatches: int = 4
    clip: float = 0.2
    entropy: float = 0.02
    kl: float = 0.0
    kl_target: float | None = None
    refresh: int | None = None
    length_cost: float = 0.0
    max_kl: float | None = 0.03
    max_grad_norm: float = 1.0
    whiten: bool = True
    whiten_every: int | None = None

    if TYPE_CHECKING:  # which keeps it from being a setting
        _given: set[str] = field(init=False)

    def __new__(cls, **settings: Any) -> Self:
        for name in settings:
            check_name(f"{cls.__name__} setting", name, [setting.name for setting in fields(cls)])
        instance = super().__new__(cls)
        instance._given = set(settings)
        return instance

    def __post_init__(self) -> None:
        self._apply_class_attributes()
        self.whiten = as_flag("whiten", self.whiten)
        for name, value in vars(self).items():
            if value is None and name in MAY_BE_NONE:
                continue
            if name in COUNTS:
                check_count(name, value)
            elif name in SHARES:
                check_number(name, value, most=1)
            elif name in NUMBERS:
                check_number(name, value)
        if self.refresh and not self.kl:
            raise ValueError("refresh renews the reference of the KL penalty. Set kl above 0 too.")
        if self.kl_target is not None and not (self.kl and self.kl_target):
            raise ValueError("kl_target adapts the KL coefficient from its first value. Set both kl and it above 0.")
        self._warn_of_ignored_settings()

    def ignored_settings(self) -> tuple[str, ...]:
        """The settings that have no effect, given the values of the others."""
        return ()

    def with_defaults(self, agent: Agent, task: Task) -> Self:
        """A copy, with the settings that depend on the agent and the task filled in."""
        episodes = task.batch_episodes
        if agent.mode_for(task).writes:
            episodes = min(episodes, MOST_WRITTEN_EPISODES)
        episodes += -episodes % self.group_size  # up to a whole number of groups
        lr = LORA_LR if agent.settings["lora_rank"] else ALL_WEIGHTS_LR
        filled_in: dict[str, Any] = {"episodes": self.episodes or episodes, "lr": lr if self.lr is None else self.lr}
        if agent.mode == "write" or isinstance(task, PromptTask):
            filled_in |= self._defaults_for_writing(has_adapter=bool(agent.settings["lora_rank"]))
        with warnings.catch_warnings(action="ignore", category=IgnoredSetting):  # it was said of the original
            return replace(self, **filled_in)

    def _defaults_for_writing(self, has_adapter: bool) -> dict[str, Any]:
        """For the settings that neither the call nor a subclass has set."""
        return {
            name: value
            for name, value in WRITING_DEFAULTS.items()
            if name not in self._given
            and getattr(self, name) == getattr(Settings, name)
            and (has_adapter or name != "lr")
        }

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
        for name in self.ignored_settings() + (() if self.whiten else ("whiten_every",)):
            if getattr(self, name) != defaults[name]:
                message = f"{name} has no effect on {type(self).__name__} with these settings. Leave it out."
                warnings.warn(message, IgnoredSetting, stacklevel=1)
