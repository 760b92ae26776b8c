"""Reading a sweep file into the list of its runs. Every mistake that can be found here is, before any run starts."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from llmrl_nb import typed_yaml
from llmrl_nb.checks import check_count, check_name
from llmrl_nb.course.parameters import declared
from llmrl_nb.course.settings import dotted, resolve
from llmrl_nb.course_files import home
from llmrl_nb.runs.files import plain
from llmrl_nb.seeds import derive
from llmrl_nb.sweeps.cell import Cell

MOST_RUNS = 10_000
KEYS = ("notebook", "parameters", "arms", "grid", "parallel", "slurm")
SLURM = {"minutes": 60, "cpus": 2, "gpus": 0, "memory_gb": None, "partition": None, "account": None, "sbatch": None}


@dataclass
class Plan:
    cells: list[Cell]
    parallel: int | None
    slurm: dict[str, Any]


def read_plan(file: Path, folder: Path, extra: dict[str, Any] | None = None) -> Plan:
    """`extra` parameters win over the file's fixed ones."""
    spec = typed_yaml.read(file)
    with _blaming(file, "top level"):
        for key in spec:
            check_name("key", key, KEYS)
    with _blaming(file, "notebook"):
        notebook = _find_notebook(spec.get("notebook"), file.parent)
        names = declared(notebook)
        if "run_dir" not in names:
            raise ValueError(f"{notebook.name} needs a cell tagged `parameters` that assigns run_dir.")
    with _blaming(file, "parameters"):
        fixed = _settings(spec.get("parameters"), names) | _settings(extra, names)
    with _blaming(file, "arms"):
        given = _mapping(spec.get("arms")) or {"": {}}
    arms = {}
    for arm, settings in given.items():
        with _blaming(file, f"arms.{arm}"):
            arms[str(arm)] = _settings(settings, names)
    with _blaming(file, "grid"):
        grid = _grid(spec.get("grid"), names)
        total = len(arms) * math.prod(map(len, grid.values()))
        if total > MOST_RUNS:
            raise ValueError(
                f"This makes {total:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values, or split it."
            )
    with _blaming(file, "parallel"):
        check_count("parallel", 1 if spec.get("parallel") is None else spec["parallel"])
    with _blaming(file, "slurm"):
        slurm = _slurm(spec.get("slurm"))

    cells: dict[str, Cell] = {}
    checked = set()
    for values, (arm, own) in product(product(*grid.values()), arms.items()):
        point = dict(zip(grid, values, strict=True))
        varied = [f"{key}={value}" for key, value in point.items() if key != "seed"]
        label = " ".join([arm, *varied]).strip() or notebook.stem
        place = Path(_slug(label), f"seed={_slug(str(point['seed']))}" if "seed" in point else "run")
        with _blaming(file, f"arms.{arm}" if arm and not varied else f"the run {label!r}"):
            if both := sorted(own.keys() & point.keys()):
                raise ValueError(f"{both[0]} is set both by the arm and by the grid. Keep it in one of them.")
            if str(place).casefold() in cells:
                raise ValueError(f"Two runs would share the folder {place}. Remove the repeated value or arm.")
            parameters = _parameters(({"lesson": False} if "lesson" in names else {}) | fixed | own | point)
            if label not in checked and (home() / "data" / "profiles" / f"{notebook.stem}.yaml").is_file():
                resolve(notebook.stem, parameters)
                checked.add(label)
        cells[str(place).casefold()] = Cell(notebook, folder.absolute() / place, label, parameters, file.absolute())
    return Plan(list(cells.values()), spec.get("parallel"), slurm)


@contextmanager
def _blaming(file: Path, key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{file}, {key}: {error}") from None


def _find_notebook(name: object, beside: Path) -> Path:
    course = {path.stem: path for path in sorted(home().glob("notebooks/*.ipynb"))}
    if not isinstance(name, str):
        raise ValueError("Name a notebook, such as `notebook: 02_blackjack`, or give a path from this file.")
    for path in (beside / name, beside / f"{name}.ipynb", Path(name)):
        if path.is_file():
            return path.resolve()
    check_name("notebook", Path(name).stem, course)
    return course[Path(name).stem]


def _mapping(block: Any) -> dict[Any, Any]:
    if not isinstance(block, dict | None):
        raise ValueError(f"Expected `name: value` pairs, not {block!r}.")
    return dict(block or {})


def _settings(block: Any, names: list[str]) -> dict[str, Any]:
    """Notebook parameters and dotted overrides, side by side in one flat mapping."""
    flat = _mapping(block)
    overrides = dotted(flat.pop("overrides", None))
    for key in flat:
        if key == "run_dir":
            raise ValueError("The sweep gives each run its own run_dir. Choose their parent with --out.")
        if "." not in str(key) or "overrides" not in names:
            check_name("notebook parameter", key, names)
    if bare := [key for key in overrides if "." not in key]:
        raise ValueError(f"The override {bare[0]!r} needs its section, as in algorithm.lr or agent.history.")
    return flat | overrides


def _grid(block: Any, names: list[str]) -> dict[str, list[Any]]:
    grid = {key: values if isinstance(values, list) else [values] for key, values in _settings(block, names).items()}
    for key, values in grid.items():
        if not values:
            raise ValueError(f"{key} has no values. Give it some, or remove it.")
    for seed in grid.get("seed", ()):
        check_count("Each seed in a list such as [0, 1, 2]", seed, least=0)
    return grid


def _slurm(block: Any) -> dict[str, Any]:
    given = _mapping(block)
    for key, value in given.items():
        check_name("key", key, SLURM)
        if key in ("minutes", "cpus", "gpus", "memory_gb") and value is not None:
            check_count(key, value, least=0 if key == "gpus" else 1)
    return (
        SLURM
        | {key: value for key, value in given.items() if value is not None}
        | {"sbatch": _mapping(given.get("sbatch"))}
    )


def _parameters(flat: dict[str, Any]) -> dict[str, Any]:
    overrides = {key: value for key, value in flat.items() if "." in key}
    parameters = {key: value for key, value in flat.items() if "." not in key}
    return dict(plain(parameters | ({"overrides": overrides} if overrides else {})))


def _slug(label: str) -> str:
    """A folder name that is safe everywhere. A label that had to change gets a hash, to keep it apart."""
    words = label.replace(" ", ",")
    safe = re.sub(r"[^\w=,.+-]+", "_", words)[:60].strip(".")
    return safe if safe == words else f"{safe}-{derive(label) % 16**6:06x}"
