"""Reading a sweep file into the list of its runs. Every mistake that can be found here is, before any run starts."""

import math
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from llmrl_nb.checks import check_name
from llmrl_nb.course_files import home
from llmrl_nb.runs.files import plain
from llmrl_nb.seeds import derive
from llmrl_nb.settings.files import blamed, load_file, refuse
from llmrl_nb.settings.profiles import letters
from llmrl_nb.settings.values import block, convert, listed
from llmrl_nb.sweeps.cell import PERMITS, Cell
from llmrl_nb.sweeps.parameters import Notebook
from llmrl_nb.sweeps.slurm_options import read_options

MOST_RUNS = 10_000
KEYS = ("notebook", "parameters", "arms", "grid", "parallel", "slurm")
LONGEST_FOLDER_NAME = 60  # characters, besides the hash
WINDOWS_DEVICE = re.compile(r"^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.IGNORECASE)  # the start of such a name


@dataclass
class Plan:
    cells: list[Cell]
    parallel: int | None
    slurm: dict[str, Any]
    needs_gpu: bool  # some run has the gpu profile, and names no device


def read_plan(file: Path, folder: Path, extra: dict[str, Any] | None = None) -> Plan:
    """`extra` parameters win over the file's fixed ones."""
    blocks = dict.fromkeys(KEYS) | block(load_file(file), KEYS)
    extra = extra or {}
    with blamed(blocks["notebook"]):
        path = _find_notebook(convert(blocks["notebook"], str), file)
        notebook = Notebook(path)
    fixed = notebook.read(blocks["parameters"])
    arms = {arm: notebook.read(pairs) for arm, pairs in block(blocks["arms"]).items()} or {"": {}}
    grid = notebook.read(blocks["grid"])
    notebook.check_grid(grid, fixed, list(arms.values()))
    for seed in listed(grid.get("seed", [])):
        convert(seed, NonNegativeInt, "A seed in a list such as [0, 1, 2]")
    total = len(arms) * math.prod(len(listed(values)) for values in grid.values())
    if not 0 < total <= MOST_RUNS:
        refuse([blocks["grid"], arms], f"This makes {total:,} runs, and a sweep must have from 1 to {MOST_RUNS:,}.")

    # A notebook with no `overrides` cannot be told of a permit, and must pass it to rl.train by itself.
    fixed |= notebook.read({name: extra[name] for name in extra if notebook.takes_overrides or name not in PERMITS})
    if "lesson" in notebook.defaults:
        fixed = {"lesson": False} | fixed

    cells: dict[str, Cell] = {}
    inputs: dict[str, dict[str, Any]] = {}  # by label
    gpu_profiles_devices = set()
    for point, arm in product(product(*map(listed, grid.values())), arms):
        typed = notebook.layered(fixed, arms[arm]) | dict(zip(grid, point, strict=True))
        typed = notebook.layered(notebook.overrides, typed)
        values = {name: notebook.value(name, value) for name, value in typed.items()}
        label = " ".join([arm, *(f"{name}={values[name]}" for name in grid if name != "seed")]).strip() or path.stem
        place = Path(_folder_name(label), f"seed={values['seed']}" if "seed" in grid else "run")
        if str(place).casefold() in cells:
            refuse([arm, *point], f"Two runs would share the folder {place}. Remove the repeated value or arm.")
        if label not in inputs:
            inputs[label] = notebook.inputs(typed)
        if letters(str((notebook.defaults | values).get("profile"))) == "gpu":
            gpu_profiles_devices.add(inputs[label].get("settings", {}).get("agent.device") or values.get("device"))
        permits = {flag for flag in PERMITS if (extra | values).get(flag)}
        parameters = plain(notebook.parameters(values))
        cell = Cell(path, folder.absolute() / place, label, parameters, file.absolute(), inputs[label], permits)
        cells[str(place).casefold()] = cell
    slurm = read_options(blocks["slurm"], wants_gpu=bool(gpu_profiles_devices - {"cpu"}))
    return Plan(list(cells.values()), convert(blocks["parallel"], PositiveInt), slurm, None in gpu_profiles_devices)


def _find_notebook(name: str | None, file: Path) -> Path:
    if name is None:
        raise ValueError(f"{file} names no notebook. Add a line such as `notebook: 02_blackjack`, or give a path.")
    for path in (file.parent / name, file.parent / f"{name}.ipynb", Path(name)):
        if path.is_file():
            return path.resolve()
    course = {path.stem: path for path in sorted(home(file.parent).glob("notebooks/*.ipynb"))}
    is_courses = Path(name).parent.name in ("", "notebooks")  # a missing file of the user's own has no stand-in
    check_name("notebook", Path(name).stem if is_courses else name, course)
    return course[Path(name).stem]


def _folder_name(label: str) -> str:
    """A name that is safe on every system. A label that had to change gets a hash, to keep it apart."""
    words = label.replace(" ", ",")
    safe = re.sub(r"[^\w=,.+-]+", "_", words)[:LONGEST_FOLDER_NAME].strip(".")
    safe = WINDOWS_DEVICE.sub("_", safe)
    return safe if safe == words else f"{safe}-{derive(label) % 16**6:06x}"
