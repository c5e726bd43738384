"""Priors on partitions.

All four are of Gibbs type (Gnedin and Pitman 2006): a partition of n rows into K clusters has

    p(partition) = V(n, K) · Π_k Γ(n_k − σ) / Γ(1 − σ),

so a row joins cluster k with weight n_k − σ and opens a new one with weight V(n, K + 1) / V(n, K).
A process holds no state. A chain carries the pair of floats (α, σ), called `values` here.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpfast._common import checks
from dpfast._common.numerics import TINY, log_falling, log_rising, scalar_log_rising, truncated_gamma
from dpfast._common.saved import Saved
from dpfast._core.slice_sampler import slice_step
from dpfast.priors import Beta, Gamma
from dpfast.processes import _components

__all__ = ["DirichletProcess", "FiniteDirichlet", "MixtureOfFinite", "PitmanYor", "Process"]

Values = tuple[float, float]

_DEFAULT_ALPHA = Gamma(1, 1)
_DEFAULT_DISCOUNT = Beta(1, 3)
_LARGEST_RATIO = 1e30  # beyond this α / σ, σ is zero to double precision
_LOG_TINY = math.log(TINY)


class Process(Saved):
    """The base class of priors on partitions.

    Methods that take `n_clusters`, `alpha` and `sigma` broadcast over them, to serve many draws at once.
    """

    @property
    def learned(self) -> tuple[str, ...]:
        """The names of the hyperparameters that have a prior."""
        return tuple(name for name, setting in self.settings().items() if isinstance(setting, Gamma | Beta))

    @property
    def max_clusters(self) -> float:
        """The most clusters that a partition can have."""
        return math.inf

    def initial(self) -> Values:
        """Return the values at which a chain starts."""
        return self.alpha_and_sigma(
            *(s.typical if isinstance(s, Gamma | Beta) else s for s in self.settings().values())
        )

    def draw_prior(self, rng: np.random.Generator) -> Values:
        """Draw values from their prior."""
        return self.alpha_and_sigma(
            *(s.draw(rng) if isinstance(s, Gamma | Beta) else s for s in self.settings().values())
        )

    def log_prior(self, values: Values) -> float:
        """Return the log prior density of what is learned."""
        pairs = zip(self.settings().values(), values, strict=False)
        return sum((setting.log_density(value) for setting, value in pairs if isinstance(setting, Gamma | Beta)), 0.0)

    def update(self, values: Values, sizes: np.ndarray, n: int, rng: np.random.Generator) -> Values:
        """Take a Markov step that leaves p(values | partition) invariant; `sizes` are positive and sum to `n`."""
        return values

    def log_v_table(self, n: int, values: Values, count: int) -> np.ndarray | None:
        """Return log V(n, K) for K below `count`, or None where V(n, K + 1) / V(n, K) is α + σK."""
        return None

    def log_v(self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        """Return log V(n, K), which here is α(α + σ)...(α + (K − 1)σ) / α(α + 1)...(α + n − 1)."""
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.minimum(np.divide(alpha, sigma), _LARGEST_RATIO)
        log_step = np.log(alpha) - np.log(ratio)
        return np.multiply(n_clusters, log_step) + log_rising(ratio, n_clusters) - log_rising(alpha, n)

    def log_new(self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        """Return log V(n, K + 1) / V(n, K): the weight with which row n opens a cluster beside K others."""
        with np.errstate(divide="ignore"):
            return np.log(self.unoccupied(n_clusters, alpha, sigma))

    def log_probability(self, sizes: ArrayLike, values: Values) -> float:
        """Return the log probability of one partition with clusters of these (positive) sizes."""
        sizes = np.asarray(sizes)
        log_v = self.log_v(int(sizes.sum()), len(sizes), *values)
        return float(log_v + log_rising(1 - values[1], sizes - 1).sum())

    def remainder(
        self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike, rng: np.random.Generator
    ) -> np.ndarray:
        """Return r such that the weights are (w_1, ..., w_K, rest) ~ Dirichlet(n_1 − σ, ..., n_K − σ, r).

        The rest is broken by sticks Beta(1 − σ, r + jσ) for j = 1, 2, ... When σ < 0 the last of them,
        at r + jσ = 0, takes all that is left; r itself is exactly 0 when every component is occupied.
        """
        return self.unoccupied(n_clusters, alpha, sigma)

    def hyperparameters(
        self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Name the draws of all that is learned, given a chain's traces."""
        traces = {"alpha": alpha, "discount": sigma}
        return {name: np.asarray(traces[name]) for name in self.learned}

    def settings(self) -> dict[str, Any]:
        """The number or prior given for α, then for σ if it is free."""
        raise NotImplementedError

    def alpha_and_sigma(self, alpha: float, sigma: float = 0.0) -> Values:
        return alpha, sigma

    def unoccupied(self, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        return np.add(alpha, np.multiply(sigma, n_clusters))


@dataclass(frozen=True)
class DirichletProcess(Process):
    """The Dirichlet process: among n rows, about ``alpha * log(1 + n / alpha)`` clusters.

    Parameters
    ----------
    alpha : float or priors.Gamma, default priors.Gamma(1, 1)
        The concentration: a positive number, or a prior under which it is learned by the
        auxiliary-variable step of Escobar and West (1995).
    """

    alpha: float | Gamma = _DEFAULT_ALPHA

    def __post_init__(self) -> None:
        vars(self).update(alpha=_checked_alpha(self.alpha))

    def update(self, values: Values, sizes: np.ndarray, n: int, rng: np.random.Generator) -> Values:
        prior = self.alpha
        if not isinstance(prior, Gamma):
            return values
        # Given η ~ Beta(α + 1, n), α has density ∝ (α + n) · α^(shape − 1) · exp(−rate·α): two gamma terms.
        alpha = values[0]
        rate = prior.rate - math.log(rng.beta(alpha + 1, n))
        shape = prior.shape + (len(sizes) - 1)
        # Truncation changes the terms' masses, so there the term is drawn given α instead.
        weight = shape / rate if prior.upper == math.inf else alpha
        if rng.random() * (weight + n) < weight:
            shape += 1
        return truncated_gamma(shape, rate, prior.upper, rng), 0.0

    def settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha}


@dataclass(frozen=True)
class PitmanYor(Process):
    """The Pitman-Yor process: the number of clusters grows like ``n**discount``, many of them small.

    Parameters
    ----------
    alpha : float or priors.Gamma, default priors.Gamma(1, 1)
        The concentration, positive.
    discount : float or priors.Beta, default priors.Beta(1, 3)
        At least 0 and below 1. Zero gives the Dirichlet process.
    """

    alpha: float | Gamma = _DEFAULT_ALPHA
    discount: float | Beta = _DEFAULT_DISCOUNT

    def __post_init__(self) -> None:
        discount = _DEFAULT_DISCOUNT if self.discount is None else self.discount
        if not isinstance(discount, Beta):
            discount = _number(discount, "discount", "a number or a priors.Beta")
            if not 0 <= discount < 1:
                raise ValueError(f"discount must be at least 0 and below 1, not {discount}")
        vars(self).update(alpha=_checked_alpha(self.alpha), discount=discount)

    def update(self, values: Values, sizes: np.ndarray, n: int, rng: np.random.Generator) -> Values:
        alpha, sigma = values
        n_clusters = len(sizes)

        def log_openings(alpha: float, sigma: float) -> float:
            """log α(α + σ)...(α + (K − 1)σ)"""
            ratio = alpha / sigma if alpha < sigma * _LARGEST_RATIO else _LARGEST_RATIO
            return n_clusters * math.log(alpha / ratio) + scalar_log_rising(ratio, n_clusters)

        if isinstance(self.alpha, Gamma):
            alpha = _slice_alpha(self.alpha, lambda a: log_openings(a, sigma) - scalar_log_rising(a, n), alpha, rng)
        if isinstance(prior := self.discount, Beta):
            tally = Counter(sizes.tolist())

            def log_density(s: float) -> float:
                return prior.log_density(s) + log_openings(alpha, s) + _log_joinings(tally, s) if s < 1 else -math.inf

            sigma = slice_step(log_density, sigma, 0.0, 1.0, rng)
        return alpha, sigma

    def settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "discount": self.discount}


@dataclass(frozen=True)
class FiniteDirichlet(Process):
    """A mixture of `k` components, some perhaps empty, with Dirichlet(alpha / k, ...) weights.

    Parameters
    ----------
    k : int
        The number of components, at most 10**8. As it grows the Dirichlet process is the limit.
    alpha : float or priors.Gamma, default priors.Gamma(1, 1)
        The total concentration, positive.
    as_bound : bool, default False
        Say that `k` is only an upper bound. The model is the same, but results then report groups, not components.
    """

    k: int
    alpha: float | Gamma = _DEFAULT_ALPHA
    as_bound: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        vars(self).update(k=checks.integer(self.k, "k", 1, 10**8), alpha=_checked_alpha(self.alpha))

    @property
    def max_clusters(self) -> float:
        return float(self.k)

    def update(self, values: Values, sizes: np.ndarray, n: int, rng: np.random.Generator) -> Values:
        if not isinstance(self.alpha, Gamma):
            return values
        tally = Counter(sizes.tolist())

        def log_likelihood(alpha: float) -> float:
            return len(sizes) * math.log(alpha) - scalar_log_rising(alpha, n) + _log_joinings(tally, -alpha / self.k)

        return self.alpha_and_sigma(_slice_alpha(self.alpha, log_likelihood, values[0], rng))

    def log_v(self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        log_step = np.log(np.negative(sigma))
        return np.multiply(n_clusters, log_step) + log_falling(self.k, n_clusters) - log_rising(alpha, n)

    def settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha}

    def alpha_and_sigma(self, alpha: float, sigma: float = 0.0) -> Values:
        return alpha, -alpha / self.k

    def unoccupied(self, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        return np.maximum(self.k - _broadcast(n_clusters, alpha, sigma), 0) * np.negative(sigma)


@dataclass(frozen=True)
class MixtureOfFinite(Process):
    """A finite mixture with a prior on its number of components (Miller and Harrison 2018).

    Unlike the Dirichlet process it does not expect ever more small clusters as the data grow. The
    posterior of the number of components, empty ones included, is ``hyperparameters["components"]``.

    Parameters
    ----------
    components : frozen SciPy distribution on 1, 2, ..., default scipy.stats.geom(0.1)
        For example ``scipy.stats.randint(1, 31)`` or ``scipy.stats.poisson(3, loc=1)``.
    concentration : float, default 1
        Given k components the weights are Dirichlet(concentration, ...). It cannot be learned.
    """

    components: Any = None
    concentration: float = 1.0

    def __post_init__(self) -> None:
        from scipy.stats import geom

        given = 1.0 if self.concentration is None else self.concentration
        concentration = _number(given, "concentration", "a number (MixtureOfFinite cannot learn it)")
        vars(self).update(
            components=_components.checked(geom(0.1) if self.components is None else self.components),
            concentration=checks.real(concentration, "concentration", above=0, below=1e100),
        )

    def __repr__(self) -> str:
        given = self.components
        arguments = ", ".join([*map(str, given.args), *(f"{name}={value}" for name, value in given.kwds.items())])
        return f"MixtureOfFinite(components={given.dist.name}({arguments}), concentration={self.concentration})"

    @property
    def max_clusters(self) -> float:
        return float(self.components.support()[1])

    def log_v_table(self, n: int, values: Values, count: int) -> np.ndarray:
        return self.log_v(n, np.arange(count), *values)

    def log_v(self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        n_clusters = _broadcast(n_clusters, alpha, sigma)
        log_sums = _components.log_sums(self.components, self.concentration, n, n_clusters)
        return n_clusters * math.log(self.concentration) + log_sums - math.lgamma(n)

    def log_new(self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
        n_clusters = _broadcast(n_clusters, alpha, sigma)
        now, then = _components.log_sums(self.components, self.concentration, n, np.stack([n_clusters, n_clusters + 1]))
        return math.log(self.concentration) + then - np.where(now > -np.inf, now, 0)

    def remainder(
        self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike, rng: np.random.Generator
    ) -> np.ndarray:
        components = self.hyperparameters(n, n_clusters, alpha, sigma, rng)["components"]
        return self.concentration * np.subtract(components, n_clusters, dtype=float)

    def hyperparameters(
        self, n: int, n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        n_clusters = _broadcast(n_clusters, alpha, sigma)
        return {"components": _components.draw(self.components, self.concentration, n, n_clusters, rng)}

    def settings(self) -> dict[str, Any]:
        return {"concentration": self.concentration}

    def alpha_and_sigma(self, alpha: float, sigma: float = 0.0) -> Values:
        return alpha, -alpha


def _number(value: Any, name: str, wanted: str) -> float:
    try:
        return checks.real(value, name)
    except TypeError:
        raise TypeError(f"{name} must be {wanted}, not {value!r}") from None


def _checked_alpha(alpha: Any) -> float | Gamma:
    if alpha is None:
        return _DEFAULT_ALPHA
    if isinstance(alpha, Gamma):
        checks.real(alpha.typical, "the mean of alpha's prior", above=TINY, below=1e100)
        return alpha
    return checks.real(_number(alpha, "alpha", "a number or a priors.Gamma"), "alpha", above=0, below=1e100)


def _broadcast(n_clusters: ArrayLike, alpha: ArrayLike, sigma: ArrayLike) -> np.ndarray:
    return np.broadcast_arrays(np.asarray(n_clusters, dtype=np.int64), alpha, sigma)[0]


def _log_joinings(tally: Counter[int], sigma: float) -> float:
    """log Π_k Γ(n_k − σ) / Γ(1 − σ), from the number of clusters of each size."""
    return sum([count * scalar_log_rising(1 - sigma, size - 1) for size, count in tally.items()])


def _slice_alpha(
    prior: Gamma, log_likelihood: Callable[[float], float], alpha: float, rng: np.random.Generator
) -> float:
    """Take a slice step on t = log α."""
    log_upper = math.log(min(prior.upper, 1 / TINY))

    def log_density(t: float) -> float:
        if t > log_upper:
            return -math.inf
        alpha = max(math.exp(t), TINY)
        return prior.shape * t - prior.rate * alpha + log_likelihood(alpha)

    # α = TINY stands for all smaller values, where a vague prior has much of its mass: draw one of them.
    t = math.log(alpha) if alpha > TINY else _LOG_TINY - rng.standard_exponential() / prior.shape
    width = 5 + 3 / prior.shape
    left = t - width * rng.random()
    return min(max(math.exp(slice_step(log_density, t, left, left + width, rng)), TINY), prior.upper)
