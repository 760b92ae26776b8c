"""Finding the notebooks and data, and copying them out."""

import shutil
from pathlib import Path


def shipped() -> Path:
    """The folder that holds notebooks/ and data/: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    return package / "_course" if (package / "_course").is_dir() else package.parent


def home() -> Path:
    """The course in use: the copy that the working directory is in, if any, or else the one that is shipped."""
    here = Path.cwd()
    copies = (folder for folder in (here, *here.parents) if (folder / "data/profiles/00_first_agent.yaml").is_file())
    return next(copies, shipped())


def copy_to(folder: Path) -> tuple[int, int]:
    """Copy out the course. Returns how many files were written, and how many were there and left alone."""
    source = shipped()
    wanted = [*source.glob("notebooks/*.ipynb"), *(file for file in (source / "data").rglob("*") if file.is_file())]
    missing = [file for file in wanted if not (folder / file.relative_to(source)).exists()]
    for file in missing:
        target = folder / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return len(missing), len(wanted) - len(missing)
