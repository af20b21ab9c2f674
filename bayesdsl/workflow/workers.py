"""Running jobs here or on an executor.

JAX hangs in a process that was forked after it started. A process pool on Linux forks either the user's process or,
from Python 3.14, a server that has run the top of the user's script. Such a worker therefore hands its jobs to a fresh
interpreter, which runs this module.
"""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

from bayesdsl.errors import BayesError

Result = TypeVar("Result")


def run_all(task: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], executor: Executor | None) -> list[Result]:
    """Runs a task on each job's arguments, here or on the executor, and gives the results in order.

    Each job carries its own seed, so the results are the same wherever it runs.
    """
    if executor is None:
        return [task(*job) for job in jobs]
    if not hasattr(executor, "submit"):
        raise BayesError(f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}")
    futures = [executor.submit(_run_safely, task, *job) for job in jobs]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _inherited_jax() -> bool:
    """Whether this is a forked worker in which JAX was running before its first job."""
    if not multiprocessing.parent_process() or multiprocessing.get_start_method(allow_none=True) == "spawn":
        return False
    # JAX has no public way to ask this. Should the private one go, having been imported counts as running.
    bridge = sys.modules.get("jax._src.xla_bridge")
    return "jax" in sys.modules and getattr(bridge, "backends_are_initialized", lambda: True)()


@functools.cache
def _fresh_interpreter(process: int) -> subprocess.Popen[bytes] | None:
    """One for each process that needs it. It ends when that process does, as its input then closes."""
    if not _inherited_jax():
        return None
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )


def _run_safely(task: Callable[..., Result], *job: Any) -> Any:
    helper = _fresh_interpreter(os.getpid())
    if helper is None:
        return task(*job)
    assert helper.stdin and helper.stdout
    pickle.dump(pickle.dumps((task, job)), helper.stdin)
    helper.stdin.flush()
    result, error = pickle.load(helper.stdout)
    if error:
        raise error
    return result


def _answer(message: bytes) -> tuple[Any, Exception | None]:
    try:
        task, job = pickle.loads(message)
    except AttributeError:
        hint = "define it in a module, or use functools.partial, as in partial(bd.ulam, chains=2)"
        return None, BayesError("the pool's workers cannot import this fitter", hint=hint)
    try:
        return task(*job), None
    except Exception as error:
        return None, error


def _serve() -> None:
    # Anything that a job prints must stay out of the answers.
    with os.fdopen(os.dup(1), "wb") as answers, contextlib.suppress(EOFError):
        os.dup2(2, 1)
        while True:
            pickle.dump(_answer(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
