"""Comparing what a reader's function returns with the solution's result, and with those of the usual mistakes."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor

TOLERANCE = 1e-3  # wide enough for any small number that keeps a division finite


@dataclass
class Answer:
    """The reader's function and the lesson's solution, with what each returned in the latest `run`."""

    function: Any
    solution: Any
    result: Any = None
    expected: Any = None

    def __call__(self, *arguments: Any) -> Any:
        """Call the reader's function alone, on the arguments themselves."""
        result = self.function(*arguments)
        require_result(result)
        return result

    def run(self, *arguments: Any) -> Any:
        """Give both functions the same arguments, and return the right result. The reader's gets a copy."""
        copies = deepcopy(arguments)
        as_given = repr(copies)
        self.result = self.function(*copies)
        hint = (
            "Your function changes an argument, which the lesson still needs. Make a new value: x = x - y, not x -= y."
        )
        require(repr(copies) == as_given, hint)
        self.expected = self.solution(*arguments)
        return self.expected

    def compare(self, mistakes: Mapping[str, Any], otherwise: str) -> None:
        """Judge the latest `run`. The lesson will need a tensor, and a gradient, wherever the solution gives one."""
        is_tensor = isinstance(self.expected, Tensor)
        if is_tensor and (self.expected.ndim or self.expected.requires_grad):
            require_tensor(self.result)
        compare(self.result, self.expected, mistakes, otherwise)
        if is_tensor and self.expected.requires_grad:
            hint = "Your result has no gradient. Leave out torch.no_grad(), .detach(), .item() and torch.tensor."
            require(self.result.requires_grad, hint)

    def try_cases(self, hints: Mapping[Any, str], *other_arguments: Any) -> None:
        """`hints` maps a first argument to the hint for a wrong result on it."""
        for place, (first, hint) in enumerate(hints.items()):
            expected = self.run(first, *other_arguments)
            if place == 0:
                require_result(self.result)
            if isinstance(expected, Real) and self.result is not None:
                require_type(self.result, Real, "a number")
                require(math.isfinite(self.result), "Your result is NaN or infinity, which would stop a training.")
                is_right = abs(self.result - expected) < TOLERANCE
            else:
                is_right = self.result == expected
            call = ", ".join(map(repr, (first, *other_arguments)))
            require(is_right, f"{hint} For {call}, it gave {self.result!r:.80} and not {expected!r}.")


def require(condition: object, hint: str) -> None:
    """As `assert`, which `python -O` would skip."""
    if not condition:
        raise AssertionError(hint)


def require_result(result: Any) -> None:
    require(result is not None, "Your function returned nothing. Does it end with `return`?")


def require_type(result: Any, expected_type: type, description: str) -> None:
    require_result(result)
    hint = f"Return {description}. Your result has the type {type(result).__name__}."
    require(isinstance(result, expected_type), hint)


def require_tensor(result: Any) -> None:
    require_type(result, Tensor, "a torch tensor")


def require_pairs(result: Any, description: str) -> None:
    are_pairs = isinstance(result, list) and all(isinstance(each, tuple) and len(each) == 2 for each in result)
    require(are_pairs, f"Return a list of {description} tuples.")


def compare(result: Any, expected: Any, mistakes: Mapping[str, Any], otherwise: str) -> None:
    """Each result may be a number, a list, a tuple, an array or a tensor.

    `mistakes` maps a hint to the result that calls for it. `otherwise` is the hint for any other wrong values.
    """
    require_result(result)
    try:
        result = _as_tensor(result)
    except (TypeError, ValueError):
        raise AssertionError(f"Return numbers, not {result!r:.60}.") from None

    def is_close(numbers: Any) -> bool:
        other = _as_tensor(numbers)
        return result.shape == other.shape and torch.allclose(result, other, TOLERANCE, TOLERANCE)

    if is_close(expected):
        return
    for hint, wrong_result in mistakes.items():
        require(not is_close(wrong_result), hint)
    shape, right_shape = list(result.shape), list(_as_tensor(expected).shape)
    if isinstance(expected, list | tuple):
        require(shape == right_shape, f"Return a {type(expected).__name__} of {len(expected)} numbers.")
    require(shape == right_shape, f"Your result has the shape {shape}, and it should have {right_shape}.")
    hint = "Your result holds NaN or infinity. Look for a division by 0, or a log of 0 or less."
    require(result.isfinite().all(), hint)
    raise AssertionError(otherwise)


def _as_tensor(numbers: Any) -> Tensor:
    if isinstance(numbers, list | tuple):
        return torch.tensor([float(number) for number in numbers])
    return torch.as_tensor(numbers).detach().float()
