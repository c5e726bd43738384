"""Random measures G, and the posterior of G ~ DP(α, G₀) given a sample from it (Ferguson 1973)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dpfast._common import checks
from dpfast.processes import DirichletProcess, Process
from dpfast.random._arguments import as_process, as_reals, as_shape, base_cdf, check_base, draw_atoms
from dpfast.random._weights import MAX_STICKS, TOLERANCE, dirichlet, stick_breaking


@dataclass(frozen=True, eq=False)
class Measure:
    """A discrete probability measure.

    Attributes
    ----------
    atoms : ndarray of shape (k, ...)
    weights : ndarray of shape (k,)
        They sum to 1. The last is the remainder of the stick, given to one more atom.
    """

    atoms: np.ndarray
    weights: np.ndarray

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """Return the mass at or below each `x`: in every coordinate, if the atoms are vectors."""
        x, event = as_reals(x, "x"), self.atoms.shape[1:]
        if not event:
            order = np.argsort(self.atoms)
            totals = np.append(0, self.weights[order].cumsum())
            return totals[np.searchsorted(self.atoms[order], x, side="right")] / totals[-1]
        if x.shape[-len(event) :] != event:
            raise ValueError(f"x must end in the shape of an atom, {event}, but has shape {x.shape}")
        atoms = self.atoms.reshape(len(self.atoms), -1)
        masses = [self.weights @ (atoms <= point).all(axis=1) for point in x.reshape(-1, atoms.shape[1])]
        return np.reshape(masses, x.shape[: -len(event)])

    def sample(self, size: Any = None, *, rng: Any = None) -> np.ndarray:
        """Draw independent values: an array of shape (*size, ...)."""
        shape = as_shape(size, self.atoms[0].size)
        return self.atoms[checks.generator(rng).choice(len(self.weights), size=shape, p=self.weights)]


class Mass(NamedTuple):
    """The law of G(A), for each set A: its mean, its variance and the ends of a central credible interval."""

    mean: np.ndarray
    variance: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False)
class MeasurePosterior:
    """The Dirichlet process with base measure α·G₀ + Σ δ(observation); `measure_posterior` makes it."""

    observations: np.ndarray  # sorted
    base: Any
    alpha: float

    def mass(self, start: ArrayLike, stop: ArrayLike, *, level: float = 0.95) -> Mass:
        """Return the exact law of G(A) for the intervals A = (`start`, `stop`], a beta distribution."""
        from scipy.special import betaincinv

        tail = (1 - checks.real(level, "level", above=0, below=1)) / 2
        start, stop = np.broadcast_arrays(as_reals(start, "start"), as_reals(stop, "stop"))
        if np.any(start > stop):
            raise ValueError("start must not be above stop")
        prior = base_cdf(self.base, stop) - base_cdf(self.base, start)
        inside = np.searchsorted(self.observations, stop, "right") - np.searchsorted(self.observations, start, "right")
        outside = len(self.observations) - inside
        a, b = self.alpha * prior + inside, self.alpha * (1 - prior) + outside
        mean = a / (a + b)
        lower, upper = (np.where((a > 0) & (b > 0), betaincinv(a, b, q), mean)[()] for q in (tail, 1 - tail))
        return Mass(mean, mean * b / (a + b) / (a + b + 1), lower, upper)

    def cdf(self, x: ArrayLike, *, level: float = 0.95) -> Mass:
        """Return the exact law of G(−∞, x] at each `x`; `lower` and `upper` form a pointwise band."""
        return self.mass(-math.inf, as_reals(x, "x"), level=level)

    def draw(self, *, tolerance: float = TOLERANCE, max_sticks: int = MAX_STICKS, rng: Any = None) -> Measure:
        """Draw G: Dirichlet weights on the distinct observations and on a fresh `measure` from the prior."""
        rng = checks.generator(rng)
        fresh = measure(self.base, self.alpha, tolerance=tolerance, max_sticks=max_sticks, rng=rng)
        seen, counts = np.unique(self.observations, return_counts=True)
        weights = dirichlet(np.append(counts, self.alpha), rng=rng)
        return Measure(np.append(seen, fresh.atoms), np.append(weights[:-1], weights[-1] * fresh.weights))


def measure(
    base: Any,
    process: Process | float | None = None,
    *,
    tolerance: float = TOLERANCE,
    max_sticks: int = MAX_STICKS,
    rng: Any = None,
) -> Measure:
    """Draw a random measure, such as G ~ DP(α, `base`), to within `tolerance` in total variation.

    Parameters
    ----------
    base : SciPy distribution
        Univariate or multivariate: the law of each atom, and the mean of G. A draw that is a tuple becomes a vector.
    process, tolerance, max_sticks, rng
        As for `stick_breaking`.

    Returns
    -------
    Measure
        With `atoms`, `weights`, `cdf` and `sample`.
    """
    check_base(base)
    rng = checks.generator(rng)
    weights = np.append(*stick_breaking(process, tolerance=tolerance, max_sticks=max_sticks, rng=rng))
    return Measure(draw_atoms(base, len(weights), rng), weights)


def measure_posterior(observations: ArrayLike, base: Any, process: DirichletProcess | float) -> MeasurePosterior:
    """Condition G ~ DP(α, `base`) on independent draws from G.

    Parameters
    ----------
    observations : array of shape (n,)
        With none, the result is the prior.
    base : univariate SciPy distribution
    process : float or DirichletProcess
        A fixed α.

    Returns
    -------
    MeasurePosterior
        With `mass`, `cdf` and `draw`.
    """
    check_base(base)
    if not hasattr(base, "support"):
        raise TypeError(f"base must be a univariate SciPy distribution, not {base!r}")
    fixed = as_process(process)
    if not isinstance(fixed, DirichletProcess) or fixed.learned:
        raise ValueError(f"process must be a Dirichlet process with a fixed alpha, not {fixed!r}")
    observations = as_reals(observations, "observations")
    if observations.ndim != 1:
        raise ValueError(f"observations must have shape (n,), not {observations.shape}")
    if np.isinf(observations).any():
        raise ValueError(f"observations is infinite at row {np.isinf(observations).argmax()}")
    return MeasurePosterior(np.sort(observations), base, fixed.initial()[0])
