"""Means with credible intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dpfast._common import checks

MAX_LEVEL = 0.9999


@dataclass(frozen=True, eq=False)
class Interval(NDArrayOperatorsMixin):
    """Posterior means, with the ends of their equal-tailed credible intervals. It acts as the array of the means.

    Attributes
    ----------
    mean, lower, upper : ndarray
        Of one shape.
    """

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.mean, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, Interval) for out in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*(x.mean if isinstance(x, Interval) else x for x in inputs), **options)

    def __getitem__(self, index: Any) -> Any:
        return self.mean[index]

    def __len__(self) -> int:
        return len(self.mean)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name) or name == "mean":
            raise AttributeError(f"an Interval has mean, lower and upper, and no {name!r}")
        return getattr(self.mean, name)


def checked_level(level: Any) -> float:
    level = checks.real(level, "level", 0, 1)
    if level > MAX_LEVEL:
        raise ValueError(f"level must be at most {MAX_LEVEL}, not {level}")
    return level


def fewest_draws(level: float, rank: int = 2) -> int:
    """Return the number of draws at which an interval, or a 95% one if that is wider, ends `rank` from each end."""
    return math.ceil(2 * rank / (1 - max(level, 0.95)) - 1.001)


def ends(draws: np.ndarray, level: float) -> np.ndarray:
    """Return the lower and upper ends, from draws along the last axis.

    The i-th of B ordered draws has i / (B + 1) of the mass below it on average, so these positions hold
    their level however few the draws.
    """
    draws = np.array(draws, order="C")
    draws.sort()  # NumPy's vectorised sort is quicker than its selection
    count = draws.shape[-1]
    position = np.clip((count + 1) * (1 - level) / 2 - 1, 0, (count - 1) / 2)
    outer, share = int(position), position % 1
    inner = min(outer + 1, count - 1)
    return np.stack(
        [(1 - share) * draws[..., a] + share * draws[..., b] for a, b in ((outer, inner), (~outer, ~inner))]
    )
