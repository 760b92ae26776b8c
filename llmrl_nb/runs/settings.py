"""Comparing the settings in two runs' config.json files."""

from collections.abc import Mapping
from typing import Any

SECTIONS = ("task", "agent", "algorithm", "train")  # the parts of config.json that decide a run's result
# Settings that an older run may lack, with the values under which it ran. A missing None needs no entry.
ADDED: dict[str, Any] = {
    "task.random_rewards": False,
    "agent.marker": "Action:",
    "algorithm.length_cost": 0.0,
    "algorithm.per": "step",
    "algorithm.token_lam": 0.98,
    "algorithm.replay": 0,
    "algorithm.max_ratio": 2.0,
    "algorithm.group_baseline": "mean",
    "algorithm.divide_by_std": True,
    "algorithm.average_over": "token",
    "algorithm.ratio_per": "token",
    "algorithm.redraws": 0,
    "algorithm.mask_cut_off": False,
    "algorithm.cut_off_penalty": 0.0,
    "train.eval_samples": 1,
    "train.teacher_skill": 0.0,
    "train.afterthought": False,
}
# Settings that correct a wrong result. An older run takes whichever value is asked for.
CORRECTIONS = ("task.time_counts",)


def flat_settings(config: Mapping[str, Any], like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A config's settings by dotted name. Those in `like` that it is too old to have are filled in."""
    settings = {f"{section}.{name}": value for section in SECTIONS for name, value in config[section].items()}
    for name, value in (like or {}).items():
        if name in ADDED or name in CORRECTIONS:
            settings.setdefault(name, ADDED.get(name, value))
    return settings


def differences(saved: Mapping[str, Any], asked: Mapping[str, Any], prefix: str = "") -> list[str]:
    """A phrase for each setting that differs, which starts with its dotted name."""
    phrases = []
    for key in {**saved, **asked}:
        old, new = saved.get(key), asked.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            phrases += differences(old, new, f"{prefix}{key}.")
        elif old != new:
            phrases.append(f"{prefix}{key} was {old!r:.200} and is now {new!r:.200}")
    return phrases
