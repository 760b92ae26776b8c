"""Checking an exercise without stopping Run All."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def checking() -> Iterator[None]:
    """Put an exercise's assertions inside. The first that fails gives its message as a hint."""
    try:
        yield
    except NotImplementedError:
        print("Not solved yet. Write your answer, and run this cell again.")
    except AssertionError as hint:
        print(f"Not quite. {hint}")
    else:
        print("Correct!")
