"""The progress bar of a sampler."""

from __future__ import annotations

import sys
from typing import Any

_BAR_DELAY = 0.7


def _in_notebook() -> bool:
    """A program may import the kernel without running in it."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _is_watched() -> bool:
    """Whether a person is looking at the output, in a terminal or a notebook."""
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class _Cell:
    """One output of a notebook, which each line replaces. Printed lines would all stay in an exported notebook."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        shown = {"text/plain": text.strip()}
        if self._handle is not None:
            self._handle.update(shown, raw=True)
        elif text.strip():
            self._handle = display(shown, raw=True, display_id=True)

    def flush(self) -> None:
        pass


class Progress:
    """It counts draws, and appears only if the run lasts."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __enter__(self) -> Progress:
        if _is_watched():
            from tqdm import tqdm

            file: Any = _Cell() if _in_notebook() else sys.stderr
            self._bar = tqdm(total=0, desc="sampling", unit=" draws", delay=_BAR_DELAY, leave=False, file=file)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, draws: int) -> None:
        if self._bar is not None:
            self._bar.total += draws

    def advance(self, draws: int) -> None:
        if self._bar is not None:
            self._bar.update(draws)
