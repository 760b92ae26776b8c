"""Calling a reward or a tool that is `async`."""

import asyncio
import inspect
import os
from concurrent.futures import wait
from contextlib import suppress
from functools import cache
from threading import Thread, get_ident
from typing import Any


def awaited(result: Any) -> Any:
    """An async function's result. It runs in another thread, since a notebook's own is already running a loop."""
    if not inspect.iscoroutine(result):
        return result
    loop = _loop_of(os.getpid(), get_ident())
    try:
        future = asyncio.run_coroutine_threadsafe(result, loop)
        while not future.done():
            wait([future], timeout=0.1)  # on Windows, a wait with no limit does not hear Ctrl-C
    except KeyboardInterrupt:  # which may come before there is a future to cancel
        loop.call_soon_threadsafe(_cancel, result)
        raise
    return future.result()


def _cancel(coroutine: object) -> None:
    for task in asyncio.all_tasks():
        if task.get_coro() is coroutine:
            task.cancel()


@cache
def _loop_of(process_id: int, thread_id: int) -> asyncio.AbstractEventLoop:
    """A thread's calls share one loop, since a client or a semaphore works only in the loop that first used it."""
    loop = asyncio.new_event_loop()

    def keep_running() -> None:
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # raised by a function, whose caller still gets it
                loop.run_forever()

    Thread(target=keep_running, daemon=True).start()
    return loop
