"""An optional mirror of a run's metrics in Weights & Biases. The run folder stays the record."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from llmrl_nb.runs.files import read_lines
from llmrl_nb.runs.run import Run
from llmrl_nb.seeds import derive


def check_installed() -> None:
    if find_spec("wandb") is None:
        raise ModuleNotFoundError(
            "Mirroring a run needs Weights & Biases. Run `pip install wandb`, or leave wandb=None."
        )


@contextmanager
def mirroring(run: Run, project: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that takes each row of metrics. A resumed run carries on in the same W&B run."""
    import wandb

    identity = f"{derive(run.path, (run.path / 'config.json').stat().st_mtime_ns):016x}"
    name = "/".join(run.path.parts[-2:])
    try:
        mirror = wandb.init(project=project, name=name, id=identity, resume="allow", dir=run.path, config=run.config)
    except wandb.Error as error:
        warnings.warn(f"Training goes on without Weights & Biases, which did not start: {error}", stacklevel=1)
        yield lambda row: None
        return

    def log(row: dict[str, Any]) -> None:
        if row["update"] >= mirror.step:  # it may already hold rows from after the checkpoint
            mirror.log(row, step=row["update"])

    with mirror:
        for row in read_lines(run.path / "metrics.jsonl"):
            log(row)
        yield log
        mirror.summary.update(run.summary or {})
