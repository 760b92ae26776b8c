"""In a lesson, the Stop button gives a short note in place of a traceback, whichever cell is running."""

from types import TracebackType
from typing import Any

from IPython import get_ipython

NOTE = "Stopped. Run this cell again when you are ready."


def shorten_stops() -> None:
    if shell := get_ipython():
        shell.set_custom_exc((KeyboardInterrupt,), _show_note)


def _show_note(
    shell: Any, kind: type, interrupt: BaseException, traceback: TracebackType, tb_offset: Any = None
) -> None:
    vars(interrupt).setdefault("_render_traceback_", lambda: [NOTE])  # rl.train has a note of its own
    shell.showtraceback((kind, interrupt, traceback))
