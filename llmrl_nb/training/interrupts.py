"""Stopping with Ctrl-C, or with a notebook's Stop button."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

RETRY_SECONDS = 0.01
MOST_RETRIES = 200  # after which even a `with` that hangs is interrupted
# A `with` statement that is interrupted in one of these is left half done, and Python discards what __del__ raises.
UNSAFE_FUNCTIONS = ("__enter__", "__exit__", "__del__", "_find_and_load")


@contextmanager
def at_safe_moments() -> Iterator[None]:
    """Within this, an interrupt that lands in an import, or as a `with` begins or ends, comes again a moment later."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    retries: list[threading.Timer] = []

    def handle(_: int, frame: FrameType | None) -> None:
        if _is_unsafe(frame) and len(retries) < MOST_RETRIES:
            retries.append(threading.Timer(RETRY_SECONDS, _thread.interrupt_main))
            retries[-1].start()
        else:
            retries.clear()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for retry in retries:
            retry.join()  # one that is still pending interrupts this


def _is_unsafe(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_code.co_name in UNSAFE_FUNCTIONS:
            return True
        frame = frame.f_back
    return False


def explain(interrupt: BaseException, note: str) -> None:
    """A notebook shows `note` in place of the traceback. A script prints it, and still gets the KeyboardInterrupt."""
    vars(interrupt)["_render_traceback_"] = lambda: [note]
    ipython = sys.modules.get("IPython")
    if not (ipython and ipython.get_ipython()):
        print(note, file=sys.stderr)
