"""Choosing a notebook's folder when its `run_dir` is None."""

from pathlib import Path
from typing import Any

from llmrl_nb.runs.checkpoints import checkpoints_in, update_of
from llmrl_nb.runs.folder import automatic_folder, unfinished_in


def choose(notebook: str, settings: dict[str, Any], namespace: dict[str, Any]) -> Path:
    """A new numbered folder, unless this kernel has left one to carry on in. `settings` go by dotted name."""
    last_used = namespace.setdefault("_folders_used", {})
    folder, last_settings = last_used.get(notebook, (None, None))
    if not (folder and folder.is_dir()):
        _mention_unfinished_run(notebook)
        if settings.get("train.extend"):
            print("This kernel has trained nothing to extend, so training starts anew. To extend a run, set run_dir.")
        folder = automatic_folder(notebook)
    was_stopped = settings == last_settings and unfinished_in(folder)
    goes_on = settings.get("train.extend") or settings.get("train.accept_changes")
    if any(folder.glob("[!.]*")) and not (was_stopped or goes_on):
        folder = automatic_folder(notebook)
        print(f"Training will start anew, in {folder.as_posix()}.")
    last_used[notebook] = folder, settings
    return folder


def _mention_unfinished_run(notebook: str) -> None:
    """After a restart. The reader may want a new run all the same, so nothing is decided for them."""
    used_folders = [folder for folder in sorted(Path("runs").glob(f"{notebook}-[0-9]*/")) if any(folder.glob("[!.]*"))]
    for folder in used_folders[-1:]:
        for run in unfinished_in(folder)[:1]:
            updates_done = max(map(update_of, checkpoints_in(run)), default=0)
            print(
                f"{run.as_posix()} is unfinished, at update {updates_done}. To carry on with it, set "
                f'run_dir = "{folder.as_posix()}" in the parameters cell and run the notebook again. '
                "Otherwise, training starts anew."
            )
