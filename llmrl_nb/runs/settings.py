"""Comparing the settings in two runs' config.json files."""

from collections.abc import Mapping
from typing import Any

from llmrl_nb.runs.migrate import added_settings

SECTIONS = ("task", "agent", "algorithm", "train")  # the parts of config.json that decide a run's result
BEGINNINGS = {"source": "the experiment that start_from names", "finetuning": "fine-tuning"}  # its keys, in words


def flat_settings(config: Mapping[str, Any], like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A config's settings by dotted name. Those in `like` that it is too old to have are filled in."""
    settings = {f"{section}.{name}": value for section in SECTIONS for name, value in config[section].items()}
    return added_settings(settings, dict(like or {}))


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
