"""Means with credible intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dpfast._common import checks

MAX_LEVEL = 0.9999  # its ends take 40,000 draws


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


def read_only(array: np.ndarray) -> np.ndarray:
    """Protect an answer that is kept, since later answers read it."""
    array.flags.writeable = False
    return array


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


def disagreement(draws: np.ndarray, chains: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how much further each end of an interval must go because the chains differ, and their R-hat.

    `draws` is (draws, quantities), and `chains` gives each draw's chain. Chains that sit in different modes are a
    small sample of the modes, so pooling them understates the doubt. Gelman and Rubin (1992) allow for that with a t
    distribution of scale² W + (1 + 1/C) B, for C chains with variance W within them and B between their means.
    Its degrees of freedom, here Rubin's for multiple imputation, fall to C − 1 as B comes to dominate. The margin is
    the excess of that interval over a normal one for the pooled draws, so it vanishes as the chains agree.
    """
    _, chain_of, counts = np.unique(chains, return_inverse=True, return_counts=True)
    n_chains = len(counts)
    if n_chains == 1 or len(draws) == n_chains:
        return np.zeros(draws.shape[1]), np.full(draws.shape[1], np.nan)
    from scipy.special import ndtri, stdtrit

    with np.errstate(all="ignore"):
        means = (np.eye(n_chains) / counts)[chain_of].T @ draws
        within = np.square(draws - means[chain_of]).sum(axis=0) / (len(draws) - n_chains)
        between = means.var(axis=0, ddof=1)
        allowance = (1 + 1 / n_chains) * between
        freedom = (n_chains - 1) * (1 + within / allowance) ** 2
        tail = (1 + level) / 2
        margin = stdtrit(freedom, tail) * np.sqrt(within + allowance) - ndtri(tail) * draws.std(axis=0)
        return np.fmax(margin, 0), np.sqrt(1 + between / within)
