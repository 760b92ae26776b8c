"""A notebook's parameters, read with ast, since papermill's own inspection drops some and only warns of others."""

import ast
from collections.abc import Iterator
from pathlib import Path

import nbformat


def assigned(source: str) -> Iterator[str]:
    """The names that a cell assigns."""
    for node in ast.parse(source).body:
        targets = (
            node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
        )
        yield from (target.id for target in targets if isinstance(target, ast.Name))


def declared(notebook: Path) -> list[str]:
    """The names in the cell tagged `parameters`."""
    cells = nbformat.read(notebook, as_version=4).cells
    return [name for cell in cells if "parameters" in cell.metadata.get("tags", ()) for name in assigned(cell.source)]


def injected(history: list[str]) -> tuple[list[str], list[str]]:
    """From the cells run so far: the names that papermill last injected, and those of the cell before."""
    for index in reversed(range(1, len(history))):
        if history[index].startswith("# Parameters\n"):
            return list(assigned(history[index])), list(assigned(history[index - 1]))
    return [], []
