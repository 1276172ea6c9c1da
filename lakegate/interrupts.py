"""Keeps Ctrl-C, and a request to terminate, from being taken for a failure."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Any
from weakref import WeakSet

_connections = WeakSet[Any]()


def stop_on_interrupt(connection: Any) -> None:
    """DuckDB notices a signal, and then waits for its threads to finish the query, unless they are told to stop."""
    if _is_main_thread():
        _connections.add(connection)


@contextmanager
def interruptible() -> Iterator[None]:
    """Whatever a signal's handler raises in this block also leaves it, whichever library has caught it on the way.

    DuckDB and polars call back into Python, and turn what is raised there into errors of their own.
    """
    raised: list[BaseException] = []

    def noting(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)
            for connection in list(_connections):
                with suppress(Exception):  # it is closed
                    connection.interrupt()
            raise

    numbers = (signal.SIGINT, signal.SIGTERM) if _is_main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    for number, handler in handlers.items():
        signal.signal(number, partial(noting, handler))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if raised:
            raise raised[0] from None


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
