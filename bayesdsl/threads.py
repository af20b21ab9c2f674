"""Our own threads, and keeping BLAS from starting more.

XLA must never be handed a *batch* of LAPACK calls. It shares a batch among its pool of threads and waits for them, on a
thread of that same pool; once as many batches are under way as the pool has threads, none can finish. So a density
that factorises matrices is compiled for one point at a time, as NUTS is, and batches of it run in NumPy.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# With smaller arrays than this, threads would only queue for the interpreter.
THREADED_ARRAY = 20_000
_THREADED_ELEMENTS = 1_000_000


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def result_of(future: Future[Result]) -> Result:
    """Waiting in short spells lets Ctrl-C through on every platform."""
    while not wait([future], timeout=0.1).done:
        pass
    return future.result()


def in_background(function: Callable[[], Result]) -> Future[Result]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(contextvars.copy_context().run, function)
    pool.shutdown(wait=False)
    return future


class Crew:
    """At most `most` threads, or one for each core. They start when first needed, and end when this is dropped."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most or cores()
        self._pool: ThreadPoolExecutor | None = None
        # Set when a job fails or the caller is interrupted, for the other jobs to see.
        self.stopped = threading.Event()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if min(self._most, len(items := list(items))) < 2:
            return [function(item) for item in items]
        self._pool = self._pool or ThreadPoolExecutor(self._most)
        try:
            futures = [self._pool.submit(contextvars.copy_context().run, function, item) for item in items]
            return [result_of(future) for future in futures]
        except BaseException:
            self.stopped.set()
            self._pool.shutdown(wait=False, cancel_futures=True)
            raise


@functools.cache
def _blas_libraries(with_scipy: bool) -> Any:
    """Finding them takes as long as a small fit. SciPy brings a BLAS of its own, so its arrival repeats the search."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The limit is process-wide, so it is set by the first user and lifted by the last."""

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, contextlib.ExitStack()
        self._covered: set[bool] = set()

    def cover(self) -> None:
        """Extends a limit that is in force to a BLAS that has been loaded since."""
        with self._lock:
            if self._users and (with_scipy := "scipy.linalg" in sys.modules) not in self._covered:
                self._covered.add(with_scipy)
                self._limits.enter_context(_blas_libraries(with_scipy).limit(limits=1))

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
        try:
            self.cover()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.close()
                    self._covered.clear()


_limit = _BlasLimit()
# BLAS's threads spin while they wait for each other, which on a busy machine costs a hundred times the work. They also
# change the rounding, and with it the draws. This is a context manager and a decorator.
serial_blas = _limit.held


def map_over_arrays(function: Callable[[Item], Result], items: Sequence[Item], elements: int) -> list[Result]:
    """Calls the function on each item, in threads if that pays for NumPy work on arrays of this many elements."""
    if elements < THREADED_ARRAY or elements * len(items) < _THREADED_ELEMENTS or len(items) < 2:
        return [function(item) for item in items]
    with serial_blas():
        return Crew().map(function, items)


def load_lapack() -> Any:
    """`scipy.linalg`, held to one thread if `serial_blas` is in force."""
    from scipy import linalg

    _limit.cover()
    return linalg
