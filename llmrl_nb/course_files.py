"""Finding the notebooks and data."""

import os
from pathlib import Path

SWEPT_FOLDER = "LLMRL_NB_SWEPT_FOLDER"  # an environment variable, by which a sweep tells a kernel its notebook's folder


def shipped() -> Path:
    """The folder that holds notebooks/, data/ and docs/: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    return package / "_course" if (package / "_course").is_dir() else package.parent


def home(*near: Path) -> Path:
    """The course in use: the copy that the working directory is in, if any, or else the one that is shipped.

    A sweep that is run from outside a copy uses the one that it is `near`.
    """
    places = Path(), *near, Path(os.environ.get(SWEPT_FOLDER, "."))
    folders = [folder for place in map(Path.resolve, places) for folder in (place, *place.parents)]
    first_profile = min(shipped().glob("data/profiles/*.yaml")).relative_to(shipped())  # which every copy has
    copies = (folder for folder in folders if (folder / first_profile).is_file())
    return next(copies, shipped())
