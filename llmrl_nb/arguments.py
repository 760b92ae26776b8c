"""The arguments with which an object was made, so that it can be made again with some of them changed."""

import inspect
from collections.abc import Sequence
from typing import Any


def init_parameters(kind: Any) -> list[str]:
    """The names of those that may be given by keyword, in order."""
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def by_name(kind: type, arguments: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(init_parameters(kind), arguments, strict=False))
