"""Reading a sweep file into the list of its runs. Every mistake that can be found here is, before any run starts."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from llmrl_nb import typed_yaml
from llmrl_nb.checks import check_count, check_name
from llmrl_nb.course_files import home, shipped
from llmrl_nb.notebook_cells import code_digest, declared
from llmrl_nb.profiles import PARAMETERS, dotted, profile_file, resolve
from llmrl_nb.runs.files import plain
from llmrl_nb.seeds import derive
from llmrl_nb.sweeps.cell import ACCEPT_CHANGES, EXTEND, Cell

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
        fixed = _settings(spec.get("parameters"), names) | _settings(_usable(extra or {}, names), names)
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
    inputs: dict[str, dict[str, Any]] = {}  # by label
    code = _code_input(notebook)
    for values, (arm, arm_settings) in product(product(*grid.values()), arms.items()):
        point = dict(zip(grid, values, strict=True))
        varied = [f"{key}={value}" for key, value in point.items() if key != "seed"]
        label = " ".join([arm, *varied]).strip() or notebook.stem
        place = Path(_slug(label), f"seed={_slug(str(point['seed']))}" if "seed" in point else "run")
        with _blaming(file, f"arms.{arm}" if arm and not varied else f"the run {label!r}"):
            if both := sorted(arm_settings.keys() & point.keys()):
                raise ValueError(f"{both[0]} is set both by the arm and by the grid. Keep it in one of them.")
            if str(place).casefold() in cells:
                raise ValueError(f"Two runs would share the folder {place}. Remove the repeated value or arm.")
            settings = ({"lesson": False} if "lesson" in names else {}) | fixed | arm_settings | point
            parameters = _parameters(settings)
            if label not in inputs:
                inputs[label] = code | _profile_input(notebook, parameters)
        permits = frozenset(flag for flag in (EXTEND, ACCEPT_CHANGES) if ((extra or {}) | settings).get(flag))
        cell = Cell(notebook, folder.absolute() / place, label, parameters, file.absolute(), inputs[label], permits)
        cells[str(place).casefold()] = cell
    return Plan(list(cells.values()), spec.get("parallel"), slurm)


def _usable(extra: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A notebook with no `overrides` cannot be told of a permit, and must pass it to rl.train by itself."""
    return {key: value for key, value in extra.items() if "overrides" in names or key not in (EXTEND, ACCEPT_CHANGES)}


def _code_input(notebook: Path) -> dict[str, str]:
    """A notebook inside the installed package changes only with an upgrade, which is no change."""
    is_installed = shipped().name == "_course" and notebook.is_relative_to(shipped())
    return {} if is_installed else {f"the code of {notebook.name}": code_digest(notebook)}


def _profile_input(notebook: Path, parameters: dict[str, Any]) -> dict[str, Any]:
    """Checks the parameters, and returns the settings that the notebook's profile file then gives."""
    if not profile_file(notebook.stem).is_file():
        return {}
    recipe = resolve(notebook.stem, parameters)
    sections = {
        "task": recipe.task,
        "agent": recipe.agent,
        "algorithm": asdict(recipe.algorithm),
        "train": recipe.train,
    }
    settings = plain(dotted(sections))
    compared_elsewhere = {*dotted(parameters.get("overrides")), "agent.seed", "train.seed", "agent.device"}
    compared_elsewhere |= {name for parameter in parameters for name in PARAMETERS.get(parameter, ())}
    return {"profile": {name: value for name, value in settings.items() if name not in compared_elsewhere}}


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
