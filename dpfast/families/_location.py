"""Gaussian clusters that share one variance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpfast._core import location
from dpfast._data.table import Table
from dpfast.families._arguments import (
    bound_mean,
    bound_variance,
    check_hyperparameters,
    check_positive,
    start_and_prior,
)
from dpfast.families._base import Costs, Name
from dpfast.families._independent import IndependentModel, read_columns
from dpfast.families._measurable import Measurable
from dpfast.families._measured import Measured, check_measured
from dpfast.families._rounding import Rounding
from dpfast.families._standardise import center_and_spread, typical_rows
from dpfast.priors import Flat, Gamma, Normal, Prior

CEILING = 1e100  # on a learned variance, in standardised units


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianLocation(Measurable):
    """Clusters that differ only in their means. In each column x ~ N(μ, `variance`), μ ~ N(`mean`, `mean_variance`).

    Each hyperparameter is a value in the data's units, for all columns or for each, which fixes it; a prior,
    under which it is learned for each column; or left out, to be learned under a prior that suits the data.

    Parameters
    ----------
    variance : number, (d,) array or `priors.Gamma`
        Shared by all clusters. The prior is on the variance itself: by default exponential, with the
        column's variance for its mean.
    mean : number, (d,) array, `priors.Normal` or `priors.Flat`
        By default normal, with the column's mean and variance.
    mean_variance : number, (d,) array or `priors.Gamma`
        By default Pareto of shape 1/2, from twice the variance of the column or, if more, of a cluster.
        Below that, clusters would lie on top of each other and one group would be cut into many.
    resolution : number or (d,) array
        Each value stands for an interval of this width. By default it is found from the ties in each
        column, unless `variance` is fixed. 0 takes the values as exact.
    measured : dict, optional
        From a column to the `Measured` that says how it was recorded: positive, censored, with errors and so on.
    """

    variance: Any = None
    mean: Any = None
    mean_variance: Any = None
    resolution: Any = None
    measured: Mapping[Name, Measured] | None = None

    data_defaults = ("variance", "mean", "mean_variance")

    def __post_init__(self) -> None:
        check_measured(self)
        check_hyperparameters(self, variance=(Gamma,), mean=(Normal, Flat), mean_variance=(Gamma,))
        check_positive(self, "variance", "mean_variance")

    def bind_latent(self, table: Table) -> GaussianLocationModel:
        fields = read_columns(table, self.variance, self.resolution)
        center, spread = fields["center"], fields["spread"]
        fields["rounding"] = _with_wide_lumps(fields["rounding"], table)
        return GaussianLocationModel(
            **fields,
            mean=bound_mean(Normal(center, spread) if self.mean is None else self.mean, center, spread),
            variance=bound_variance(self.variance, spread, "variance"),
            mean_variance=bound_variance(self.mean_variance, spread, "mean_variance"),
            variance_shape=1.0,
            variance_rate=1.0,
            pareto_shape=0.5,
            pareto_start=2.0,
        )


def _with_wide_lumps(rounding: Rounding, table: Table) -> Rounding:
    """Widen each lump until it holds most of a cluster: a narrower one would shrink the variance of them all."""
    lumps, sample = [], typical_rows(table.numbers()) if rounding.lumps else np.empty(0)
    for column, value, width in rounding.lumps:
        others = np.sort(sample[:, column][np.abs(sample[:, column] - value) > 0])
        quarter = len(others) // 4
        # The densest quarter of a normal sample spans 0.64 deviations, and that of a mixture spans more.
        deviation = np.min(others[quarter:] - others[: len(others) - quarter]) / 0.64
        lumps.append((column, value, float(max(width, 6 * min(deviation, center_and_spread(others)[1])))))
    return replace(rounding, lumps=tuple(lumps))


@dataclass(frozen=True, eq=False)
class GaussianLocationModel(IndependentModel):
    """`GaussianLocation`, bound to data.

    None stands for a prior in standardised units. That of `variance` is gamma, with `variance_shape` and
    `variance_rate`. That of `mean_variance` is Pareto with `pareto_shape`, from `pareto_start` times the greater of 1
    and the starting variance.
    """

    variance: Any
    mean_variance: Any
    variance_shape: float = 1.0
    variance_rate: float = 1.0
    pareto_shape: float = 0.5
    pareto_start: float = 2.0

    prior_fields = ("variance", "mean", "mean_variance")

    def kernel(self, rows: np.ndarray, latent: np.ndarray | None = None) -> location.Location:
        mean, mean_prior = self._standard_mean()
        gamma = (self.variance_shape, self.variance_rate, CEILING, self.scale_floor)
        variance, variance_prior = self._start_and_prior(self.variance, 0.5, gamma)
        least = self.pareto_start * np.maximum(variance, 1)
        pareto = (-self.pareto_shape, 0, CEILING, least)
        spread, spread_prior = self._start_and_prior(self.mean_variance, 2 * least, pareto)
        hyper = np.concatenate([mean, variance, spread])
        priors = {"mean": mean_prior, "variance": variance_prior, "mean_variance": spread_prior}
        return location.Location(rows, hyper, **priors, **self._reading(rows, latent))

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        mean, *variances = np.split(hyper, 3, axis=1)
        named = {"mean": self._points(mean)} if isinstance(self.mean, Prior) else {}
        for name, draws in zip(("variance", "mean_variance"), variances, strict=True):
            if not isinstance(getattr(self, name), np.ndarray):
                named[name] = self._variances(draws)
        return named

    @property
    def costs(self) -> Costs:
        d = len(self.columns)
        return Costs(1.5 + 0.25 * d, 30 + 8 * d, 150 * d)

    @property
    def n_learned(self) -> int:
        # The variance is left out: the rows pin it down, however many clusters there are.
        return len(self.columns) * sum(not isinstance(value, np.ndarray) for value in (self.mean, self.mean_variance))

    def log_hyper_mass(self, hyper: np.ndarray, sizes: np.ndarray) -> float:
        # Where clusters of one shape overlap, counting the likely labellings counts each partition up to K! times.
        return -self.n_learned / 2 * math.log(len(sizes)) - math.lgamma(len(sizes) + 1)

    def _start_and_prior(self, value: Any, start: Any, default: tuple[Any, ...]) -> tuple[np.ndarray, Any]:
        if value is None:
            return np.full(len(self.columns), start), default
        start, prior = start_and_prior(value, self.spread)
        if prior is None:
            return start[self.columns], None
        start, rate, upper = (part[self.columns] for part in (start, *prior[1:]))
        return start, (value.shape, rate, np.minimum(upper, CEILING), self.scale_floor * np.minimum(start, 1))
