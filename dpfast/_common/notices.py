"""What a run shows the user as it goes: its progress, and warnings."""

from __future__ import annotations

import sys
import warnings
from typing import Any


class ProgressBar:
    """One progress bar, first for warm-up and then for the draws."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar: Any = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def begin(self, phase: str, total: int, unit: str, done: int = 0) -> None:
        if self._shown:
            from tqdm.auto import tqdm

            self.__exit__()
            last = unit == "draw"
            self._bar = tqdm(desc=phase, total=total, unit=unit, initial=done, leave=last, miniters=0, smoothing=0)

    def add(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)

    def show(self, done: int) -> None:
        if self._bar is not None:
            self.add(done - self._bar.n)


def is_interactive() -> bool:
    """Say whether a person is watching: in a notebook, or at a terminal."""
    if "ipykernel" in sys.modules:
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # None, a logger's stand-in for a stream, or a closed stream
        return False


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in dpfast this is called."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "dpfast":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
