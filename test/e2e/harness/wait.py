"""Waiting on conditions, gently: the machine is shared by the cluster and many tests."""

import inspect
import reprlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_ANYTHING_TRUE: Any = object()
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 400
_BRIEF.maxdict = _BRIEF.maxlist = 12


class NotYet(Exception):
    """A failure of a probe that time may cure."""


def _holds(value: object, equals: object) -> bool:
    return bool(value) if equals is _ANYTHING_TRUE else value == equals


def _describe(probe: Callable[[], object], what: str, equals: object) -> str:
    try:
        what = what or " ".join(inspect.getsource(probe).split())[:300]
    except (OSError, TypeError):
        what = repr(probe)
    return what if equals is _ANYTHING_TRUE else f"{what} to equal {_BRIEF.repr(equals)}"


def eventually(probe: Callable[[], T], what: str = "", *, equals: object = _ANYTHING_TRUE, timeout: float = 60) -> T:
    """Repeats probe until it returns something true (or `equals`), and returns that.

    A failed assertion, a missing key, a 404 or a refused connection in the probe count as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        cause = None
        try:
            value = probe()
            if _holds(value, equals):
                return value
            seen = _BRIEF.repr(value)
        except (AssertionError, LookupError, ConnectionError, NotYet) as error:
            cause, seen = error, f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {_describe(probe, what, equals)}; last saw {seen}") from cause
        time.sleep(pause)
        pause = min(pause * 1.4, 0.3)


def consistently(
    probe: Callable[[], object], what: str = "", *, equals: object = _ANYTHING_TRUE, duration: float = 2
) -> None:
    """Fails unless probe keeps returning something true (or `equals`) for the whole duration."""
    __tracebackhide__ = True
    start = time.monotonic()
    while True:
        value, elapsed = probe(), time.monotonic() - start
        if not _holds(value, equals):
            raise AssertionError(
                f"wanted {_describe(probe, what, equals)}; after {elapsed:.1f} s saw {_BRIEF.repr(value)}"
            )
        if elapsed >= duration:
            return
        time.sleep(0.2)
