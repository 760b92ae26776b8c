"""Errors for bad input that name the cause and the fix."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

LEAST_SIMILARITY = 0.5  # out of 1, for a known name to be suggested in place of a misspelt one
FLAG_WORDS = dict.fromkeys(("true", "yes", "y", "on", "1"), True)
FLAG_WORDS |= dict.fromkeys(("false", "no", "n", "off", "0", ""), False)


class PromptTooLong(ValueError):
    """A prompt and its reply do not fit the model's context."""


def check_name(kind: str, name: object, known: Iterable[str]) -> None:
    """Refuse a name that is not among `known`, and suggest the nearest."""
    names = list(known)
    if name not in names:
        nearest = _nearest_names(str(name).lower(), names)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def _nearest_names(typed: str, names: list[str]) -> list[str]:
    if len(names) == 1:
        return names
    same_letters = [name for name in names if sorted(name) == sorted(typed)]  # "gpro" is grpo, and not gspo
    return same_letters or get_close_matches(typed, names, n=1, cutoff=LEAST_SIMILARITY)


def check_count(name: str, value: object, least: int = 1, *, optional: bool = False) -> None:
    """Refuse anything but a whole number from `least` up. If it is `optional`, None passes too."""
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_number(name: str, value: object, most: float = math.inf, *, zero: bool = True) -> None:
    """Refuse anything but a finite number from 0 to `most`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and 0 <= number <= most and (zero or number > 0)):
        span = ("0 or more" if zero else "above 0") + (f" and at most {most}" if most < math.inf else "")
        raise ValueError(f"{name} must be a finite number, {span}, not {value!r}.")


def as_flag(name: str, value: object) -> bool:
    """True or False. Python takes any text for True, so a word such as "no" is read for what it means."""
    if not isinstance(value, str):
        return bool(value)
    if value.strip().lower() not in FLAG_WORDS:
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return FLAG_WORDS[value.strip().lower()]
