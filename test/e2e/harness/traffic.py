"""Requests in the background."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
LONGEST_RUN = 300


@contextlib.contextmanager
def steady_traffic(send: Callable[[], T], threads: int = 1, pause: float = 0) -> Iterator[list[T]]:
    """Calls send again and again, and yields the list of its results. An exception in it is raised on leaving."""
    results: list[T] = []
    stop = threading.Event()
    deadline = time.monotonic() + LONGEST_RUN

    def repeat() -> None:
        while not stop.wait(pause) and time.monotonic() < deadline:
            results.append(send())

    with ThreadPoolExecutor(threads) as executor:
        senders = [executor.submit(repeat) for _ in range(threads)]
        try:
            yield results
        finally:
            stop.set()
    for sender in senders:
        sender.result()
