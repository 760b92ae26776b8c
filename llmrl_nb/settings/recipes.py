"""From a notebook's parameters and its profiles to the arguments of its main training run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llmrl_nb.checks import check_count, check_name
from llmrl_nb.runs.settings import SECTIONS
from llmrl_nb.settings.files import SettingError, blamed, refuse
from llmrl_nb.settings.profiles import PROFILES, Profiles, find_profiles, letters
from llmrl_nb.settings.schema import PARAMETERS, algorithm_classes, by_dotted_name, keywords, setting_types
from llmrl_nb.settings.values import convert, is_nothing
from llmrl_nb.tasks import TASKS, make_task
from llmrl_nb.tasks.babyai.levels import LEVELS

MODES = ("choose", "direct", "reason", "write")
WORDINGS = ("words", "numbers", "full", "short")  # of the built-in tasks
OWN_DATA = "data_dir"  # the case that applies when the user gives problems of their own


@dataclass
class Recipe:
    """Keywords for `rl.make_task`, `rl.Agent` and `rl.train`, and the algorithm."""

    task: dict[str, Any]
    agent: dict[str, Any]
    algorithm: Any
    train: dict[str, Any]
    profile: str
    settings: dict[str, Any]  # all that was set, by dotted name


def resolve(
    profiles: Profiles | str, parameters: Mapping[str, Any], base: Any = None, own_tasks: Sequence[str] = ()
) -> Recipe:
    """Later wins: `base`, the profile file's `all`, `learning_settings`, the profile, the parameters, the overrides.

    `own_tasks` are the names of the task classes that the notebook defines itself.
    """
    from llmrl_nb import api
    from llmrl_nb.baselines.small import SmallLearner

    if isinstance(profiles, str):
        profiles = Profiles(find_profiles(profiles))
    profile = _one_of("profile", parameters.get("profile"), PROFILES, default="laptop")
    inherited, asked = by_dotted_name(base), _asked_for(parameters)
    learning = parameters.get("learning_settings")
    task_names = [*TASKS, *profiles.own_tasks, *own_tasks]

    # The settings outside the `when` blocks choose the task and the mode, and so which of their blocks apply.
    chosen = inherited | profiles.settings(profile, (), learning) | asked
    mode = _one_of("mode", chosen.get("agent.mode"), MODES, default="choose")
    task_name, distractors, level, wording, data_dir = (
        convert(chosen.get(f"task.{option}")) for option in ("name", "distractors", "level", "wording", "data_dir")
    )
    if task_name is not None:
        with blamed(chosen["task.name"]):
            check_name("task", task_name, task_names)
    possible_cases = [*task_names, *LEVELS, *algorithm_classes(), *MODES, *WORDINGS, OWN_DATA, level, wording]
    profiles.check_cases(possible_cases, learning)

    # Any of these blocks may name another algorithm.
    task_cases = [task_name, f"{distractors} distractors", level]
    later_cases = [mode, wording, data_dir and OWN_DATA]
    for_this_task = inherited | profiles.settings(profile, [*task_cases, *later_cases], learning) | asked
    if is_nothing(for_this_task.get("algorithm.name")):
        raise SettingError(f"{profiles.path} sets no algorithm.name. Under `all:`, add `algorithm.name: grpo`.")
    classes = algorithm_classes(profiles.baselines)
    algorithm_name = _one_of("algorithm", for_this_task["algorithm.name"], classes)
    algorithm_class = classes[algorithm_name]
    # A variant of GRPO takes the block `when grpo`, and then its own.
    family = [name for kind in reversed(algorithm_class.__mro__) for name in classes if classes[name] is kind]
    typed = inherited | profiles.settings(profile, [*task_cases, *family, *later_cases], learning) | asked
    for name, earlier in (("agent.mode", chosen), ("algorithm.name", for_this_task)):
        if typed.get(name) != earlier.get(name):
            refuse(typed[name], ValueError(f"{name} decides which `when` blocks apply. Set it outside this one."))
    typed["agent.mode"] = mode
    del typed["algorithm.name"]

    is_small = issubclass(algorithm_class, SmallLearner)
    if is_small and "train.curriculum" not in asked:  # the profile's curriculum is for the language model
        typed.pop("train.curriculum", None)
    takers = {"agent": api.Agent.__init__, "algorithm": algorithm_class.__init__, "train": api.train}
    if is_small:
        takers["train"] = api.train_small
    values = _checked(typed, setting_types(profiles.has_own_task), takers)
    if task_name in TASKS:
        _made(make_task, "task", values, typed)
    algorithm = _made(algorithm_class, "algorithm", values, typed)
    task, agent, train = (_section(name, values) for name in ("task", "agent", "train"))
    return Recipe(task, agent, algorithm, train, profile, {"algorithm.name": algorithm_name} | values)


def _asked_for(parameters: Mapping[str, Any]) -> dict[str, Any]:
    given = [name for name in PARAMETERS if not is_nothing(parameters.get(name))]
    settings = {setting: parameters[name] for name in given for setting in PARAMETERS[name]}
    return settings | by_dotted_name(parameters.get("overrides"))


def _one_of(kind: str, typed: Any, known: Any, default: str = "") -> str:
    """The known name, however it was spelt."""
    name = str(convert(typed, str) or default)
    name = {letters(each): each for each in known}.get(letters(name), name)
    with blamed(typed):
        check_name(kind, name, known)
    return name


def _checked(typed: dict[str, Any], types: dict[str, Any], takers: dict[str, Any]) -> dict[str, Any]:
    """Each setting's value. Its name must be a keyword of its section's taker, but a task checks its own."""
    values = {}
    for name, value in typed.items():
        section, _, keyword = name.partition(".")
        with blamed(value):
            if section not in SECTIONS or not keyword:
                check_name("setting", name, [each for each in types if each.endswith(f".{name}")] or types)
            if section in takers:
                check_name(f"{section} setting", keyword, keywords(takers[section]))
            values[name] = convert(value, types.get(name, Any), name)
            if name in ("train.seed", "train.updates"):
                check_count(keyword, values[name], least=0)
    return values


def _section(section: str, values: dict[str, Any]) -> dict[str, Any]:
    prefix = f"{section}."
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


def _made(make: Callable[..., Any], section: str, values: dict[str, Any], typed: dict[str, Any]) -> Any:
    """If the section is refused, the setting at fault is the last one without which that refusal goes."""

    def outcome(without: str = "") -> Any:
        try:
            return make(**{name: value for name, value in options.items() if name != without})
        except ValueError as error:
            return error

    options = _section(section, values)
    made = outcome()
    if isinstance(made, ValueError):
        at_fault = (name for name in reversed(options) if name != "name" and str(outcome(name)) != str(made))
        refuse(typed.get(f"{section}.{next(at_fault, '')}"), made)
    return made
