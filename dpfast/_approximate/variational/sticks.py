"""The weights' part of the variational bound.

Stick k is Beta(1 − σ, α + kσ), for k = 1, 2, ... Rows are given only to the first K clusters, so the later sticks
keep their prior and a larger K can only help (Hughes and Sudderth 2013). For expected sizes N the best joint q of
the sticks and of a learned α and σ leaves log E Π B(1 − σ + Nₖ, α + kσ + N₍ₖ₊₁..₎) / B(1 − σ, α + kσ), the
expectation being over the prior of α and σ. It is taken by quadrature.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._common.numerics import TINY, log_rising, log_sum_exp
from dpfast.priors import Beta, Gamma
from dpfast.processes import MixtureOfFinite, Process

# In asinh logit of a prior's CDF. Both start at a tail of about 10⁻⁷. Hundreds of clusters put α far into its upper
# tail, so that grid goes on to 10⁻¹⁴⁴.
GAMMA_GRID, BETA_GRID = np.linspace(-3.6, 6.5, 72), np.linspace(-3.4, 3.4, 24)


class Sticks:
    """The sticks' part of the fit, as a function of the clusters' expected sizes. α and σ are columns of nodes."""

    def __init__(self, process: Process) -> None:
        if isinstance(process, MixtureOfFinite):
            raise ValueError(
                "variational needs stick-breaking weights, which MixtureOfFinite lacks: "
                "use DirichletProcess, PitmanYor or FiniteDirichlet, or dpfast.sample"
            )
        nodes, log_masses = zip(*map(_nodes, process.settings().values()), strict=True)
        values: Any = np.meshgrid(*nodes)
        self.alpha, self.sigma = (
            np.reshape(v, (-1, 1)) for v in np.broadcast_arrays(*process.alpha_and_sigma(*values))
        )
        self.log_masses = sum(np.meshgrid(*log_masses), np.zeros(())).ravel()
        self.process = process

    def bound(self, sizes: np.ndarray) -> float:
        return float(log_sum_exp(self._log_joints(sizes)))

    def _node_weights(self, sizes: np.ndarray) -> np.ndarray:
        """Return q of each node, `alpha` and `sigma`."""
        log_joints = self._log_joints(sizes)
        return np.exp(log_joints - log_sum_exp(log_joints))

    def log_weights(self, sizes: np.ndarray) -> np.ndarray:
        """Return the expected log weight of each cluster."""
        from scipy.special import digamma

        taken, left = self._posterior(sizes)
        both = digamma(taken + left)
        log_weights = digamma(taken) - both
        log_weights[:, 1:] += np.cumsum((digamma(left) - both)[:, :-1], axis=1)
        return self._node_weights(sizes) @ log_weights

    def weights(self, sizes: np.ndarray) -> np.ndarray:
        """Return the expected weight of each cluster, and then that of all the others."""
        taken, left = self._posterior(sizes)
        ones, both = np.ones((len(taken), 1)), taken + left
        weights = np.hstack([taken / both, ones]) * np.hstack([ones, np.cumprod(left / both, axis=1)])
        return self._node_weights(sizes) @ weights

    def values(self, sizes: np.ndarray) -> tuple[float, float]:
        """Return the expected α and σ."""
        alpha, sigma = self._node_weights(sizes) @ np.hstack([self.alpha, self.sigma])
        return float(alpha), float(sigma)

    def log_splits(self, sizes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return the log prior odds of each pair of clusters against their union, as partitions that have no order.

        These odds are for whole rows. A cluster that holds less than half a row is in no partition, and gets -∞.
        """
        if not len(pairs):
            return np.zeros(0)
        alpha, sigma = self.values(sizes)
        parts = np.maximum(sizes[pairs], 1)
        log_odds = log_rising(1 - sigma, parts - 1).sum(axis=1) - log_rising(1 - sigma, parts.sum(axis=1) - 1)
        log_odds += self.process.log_new(round(sizes.sum()), len(sizes) - 1, alpha, sigma)
        return np.where(sizes[pairs].min(axis=1) < 0.5, -np.inf, log_odds)

    def _prior(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        # The last stick of a finite mixture takes all that is left, as a Beta(1 − σ, 0) would.
        left = self.process.unoccupied(np.arange(1, count + 1), self.alpha, self.sigma)
        return 1 - self.sigma, np.maximum(left, TINY)

    def _posterior(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        taken, left = self._prior(len(sizes))
        return taken + sizes, left + _after(sizes)

    def _log_joints(self, sizes: np.ndarray) -> np.ndarray:
        (taken, left), after = self._prior(len(sizes)), _after(sizes)
        terms = log_rising(taken, sizes) + log_rising(left, after) - log_rising(taken + left, sizes + after)
        return self.log_masses + terms.sum(axis=1)


def _after(sizes: np.ndarray) -> np.ndarray:
    return np.append(np.cumsum(sizes[:0:-1])[::-1], 0)


def _nodes(setting: float | Gamma | Beta) -> tuple[np.ndarray, np.ndarray]:
    """Return quadrature nodes and the logs of their masses, evenly spaced in asinh logit of the prior's CDF."""
    from scipy import special

    if not isinstance(setting, Gamma | Beta):
        return np.array([setting]), np.zeros(1)
    grid = GAMMA_GRID if isinstance(setting, Gamma) else BETA_GRID
    below, above = special.expit(np.sinh(grid)), special.expit(-np.sinh(grid))
    if isinstance(setting, Beta):
        nodes = np.minimum(special.betaincinv(setting.a, setting.b, below), 1 - 1e-9)
    else:
        end = setting.rate * setting.upper
        inside, outside = special.gammainc(setting.shape, end), special.gammaincc(setting.shape, end)
        lower = special.gammaincinv(setting.shape, below * inside)
        upper = special.gammainccinv(setting.shape, outside + above * inside)
        nodes = np.where(below * inside < 0.5, lower, upper) / setting.rate
        if inside < 1e-280:  # cut so far left of the mean that only the power of x matters
            nodes = setting.upper * below ** (1 / setting.shape)
    masses = below * above * np.cosh(grid)
    return np.maximum(nodes, 1e-100), np.log(masses / masses.sum())
