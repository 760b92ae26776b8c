"""A notebook's profile file, which holds a block of settings for each profile."""

import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from llmrl_nb.checks import check_name
from llmrl_nb.course_files import home
from llmrl_nb.settings.files import SettingError, blamed, load_file, once_each
from llmrl_nb.settings.schema import by_dotted_name
from llmrl_nb.settings.values import block, convert, listed

PROFILES = ("smoke", "laptop", "gpu")
BLOCKS = ("all", *PROFILES)
KEYS = (*BLOCKS, "baselines", "own_tasks", "other_models")
OPEN_CASES = re.compile(r"when(\d+distractors|babyai.+v\d+)")  # as letters: a number of distractors, or a minigrid id


def letters(name: str) -> str:
    """Case and punctuation do not matter, so that "Dr. GRPO" and "dr_grpo" are both "drgrpo"."""
    return "".join(filter(str.isalnum, name.lower()))


def find_profiles(name: str, *beside: Path) -> Path:
    """The course's file of that name, or else the user's own, which is looked for as a module would be."""
    for folder in (home(*beside) / "data/profiles", *beside, *map(Path, sys.path), Path()):
        for path in (folder / f"{name}.yaml", folder / name):
            if path.is_file():
                return path
    raise FileNotFoundError(f"There is no profile file {name!r}. Put it beside the notebook, or give its path.")


class Profiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        pairs = block(load_file(path))
        for key in pairs:
            if not key.has_anchor:
                with blamed(key):
                    check_name("block", key.lower(), KEYS)
        self.blocks = once_each(pairs.items(), str.lower)
        self.baselines = convert(self.blocks.get("baselines"), bool)  # whether `algorithm` may name a small learner
        self.own_tasks = self.names("own_tasks")
        self.has_own_task = bool(self.own_tasks) or "task.name" not in self.settings("laptop")

    def names(self, key: str) -> list[str]:
        names = (convert(name, str) for name in listed(self.blocks.get(key)))
        return list(filter(None, names))

    def settings(self, profile: str, cases: Sequence[object] = (), learning_settings: Any = None) -> dict[str, Any]:
        """Those of `all`, `learning_settings`, then the profile's. On each lie its `when` blocks for these cases."""
        settings: dict[str, Any] = {}
        for part in (self.blocks.get("all"), learning_settings, self.blocks.get(profile)):
            settings |= _settings_in(part, cases)
        return settings

    def check_cases(self, cases: Iterable[object], learning_settings: Any = None) -> None:
        """A `when` block that could never apply is a mistake."""
        known = {letters(f"when {case}"): f"when {case}" for case in (*cases, "0 distractors") if case}
        for part in (learning_settings, *map(self.blocks.get, BLOCKS)):
            for key in _whens_at_any_depth(part):
                if letters(key) not in known and not OPEN_CASES.fullmatch(letters(key)):
                    self._report_unknown(key, known.values())

    def _report_unknown(self, key: str, known: Iterable[str]) -> None:
        try:
            with blamed(key):
                check_name("block", key, known)
        except SettingError as error:
            if not self.has_own_task:
                raise
            warnings.warn(str(error), stacklevel=1)  # the notebook's own task may have a level of that name


def _settings_in(part: Any, cases: Sequence[object]) -> dict[str, Any]:
    pairs = block(part)
    whens = once_each([(key, pairs.pop(key)) for key in _whens(pairs)], letters)
    settings = by_dotted_name(pairs)
    for case in cases:
        if inner := whens.get(letters(f"when {case}")):
            settings |= _settings_in(inner, cases)
    return settings


def _whens(pairs: dict[str, Any]) -> list[str]:
    return [key for key in pairs if key.lower().startswith("when")]


def _whens_at_any_depth(part: Any) -> list[str]:
    pairs = block(part)
    return [found for key in _whens(pairs) for found in (key, *_whens_at_any_depth(pairs[key]))]
