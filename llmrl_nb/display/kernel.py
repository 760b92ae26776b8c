"""What kind of front end, if any, is looking."""

from typing import Any

from IPython import get_ipython


def kernel() -> Any:
    """The Jupyter kernel, or None in a script or a terminal."""
    return getattr(get_ipython(), "kernel", None)


def someone_is_watching() -> bool:
    """True in JupyterLab, and false under papermill, whose requests do not allow input."""
    return bool(kernel() and kernel().get_parent().get("content", {}).get("allow_stdin"))
