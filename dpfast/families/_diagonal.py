"""Gaussian clusters with diagonal covariance matrices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfast._core import diagonal
from dpfast._data.table import Table
from dpfast.families._arguments import (
    DEFAULT_KAPPA,
    bound_mean,
    bound_variance,
    check_hyperparameters,
    check_kappa_and_dof,
    check_positive,
    default_scale_shape,
    scale_start_and_prior,
    start_and_prior,
)
from dpfast.families._base import Costs, Name
from dpfast.families._independent import IndependentModel, read_columns
from dpfast.families._measurable import Measurable
from dpfast.families._measured import Measured, check_measured
from dpfast.families._switches import log_idle_mass, log_switch_mass, relevant_columns
from dpfast.priors import Flat, Gamma, Normal, Prior

STRICT_KAPPA = Gamma(0.5, 0.5, upper=0.1)  # with few columns, a further cluster has few parameters to pay for


@dataclass(frozen=True, kw_only=True, eq=False)
class DiagonalGaussian(Measurable):
    """`Gaussian` for each column alone: σ² ~ inverse gamma(`dof` / 2, `scale` / 2) and μ ~ N(`mean`, σ² / `kappa`).

    Its cost grows with the number of columns, not with their square. Columns that are correlated within a
    group have that group cut into several clusters. With the default prior it learns which columns separate the
    clusters, and gives each of the others one mean and variance in all of them: see `Posterior.relevance`.

    Parameters
    ----------
    mean : number, (d,) array, `priors.Normal` or `priors.Flat`
        By default, the centre of the data.
    kappa : number or `priors.Gamma`
        One for all columns. By default, ``Gamma(0.5, 0.5, upper=0.5)``, or with ``upper=0.1`` up to four columns.
    dof : positive number
        By default, 3.
    scale : number, (d,) array or `priors.Gamma`
        In the data's units, squared. With a prior, each column learns its own. By default that prior has
        shape n / 8, kept from 1/2 to 4, and a mean of `dof` times the column's variance.
    resolution : number or (d,) array
        Each value stands for an interval of this width. By default it is found from the ties in each
        column, unless `scale` is fixed. 0 takes the values as exact.
    measured : dict, optional
        From a column to the `Measured` that says how it was recorded: positive, censored, with errors and so on.
    """

    mean: Any = None
    kappa: float | Gamma | None = None
    dof: float | None = None
    scale: Any = None
    resolution: Any = None
    measured: Mapping[Name, Measured] | None = None

    data_defaults = ("mean", "scale")

    def __post_init__(self) -> None:
        check_measured(self)
        check_kappa_and_dof(self.kappa, self.dof)
        check_hyperparameters(self, mean=(Normal, Flat), scale=(Gamma,))
        check_positive(self, "scale")

    def bind_latent(self, table: Table) -> DiagonalGaussianModel:
        fields = read_columns(table, self.scale, self.resolution)
        return DiagonalGaussianModel(
            **fields,
            mean=bound_mean(fields["center"] if self.mean is None else self.mean, fields["center"], fields["spread"]),
            kappa=self.kappa or (DEFAULT_KAPPA if len(fields["columns"]) > 4 else STRICT_KAPPA),
            dof=float(self.dof or 3),
            scale=bound_variance(self.scale, fields["spread"], "scale"),
            scale_shape=default_scale_shape(table.n_rows),
            scale_mean=1.0,
            selects=all(value is None for value in (self.mean, self.kappa, self.dof, self.scale)),
        )


@dataclass(frozen=True, eq=False)
class DiagonalGaussianModel(IndependentModel):
    """`DiagonalGaussian`, bound to data.

    Where `scale` is None, scale / dof is gamma in standardised units, with `scale_shape` and `scale_mean`. If it
    `selects`, each column has a switch, and an idle one has a single mean and variance from the clusters' prior.
    """

    kappa: float | Gamma
    dof: float
    scale: Any
    scale_shape: float
    scale_mean: float = 1.0
    selects: bool = False

    n_shared = 1
    prior_fields = ("mean", "kappa", "dof", "scale")

    def kernel(self, rows: np.ndarray, latent: np.ndarray | None = None) -> diagonal.Diagonal:
        mean, mean_prior = self._standard_mean()
        kappa, kappa_prior = start_and_prior(self.kappa)
        scale, scale_prior = scale_start_and_prior(
            self.scale, self.scale_mean * self.dof, self.scale_shape, self.spread
        )
        # All columns start relevant. Were one idle, it would have mean 0 and precision 1.
        switches = np.repeat([1.0, 0.0, 1.0], len(self.columns) if self.selects else 0)
        hyper = np.concatenate([mean, scale[self.columns], switches, [kappa]])
        priors: dict[str, Any] = {
            "kappa": kappa_prior,
            "mean": mean_prior,
            "scale": scale_prior,
            "selects": self.selects,
        }
        return diagonal.Diagonal(rows, hyper, self.dof, floor=self.scale_floor, **priors, **self._reading(rows, latent))

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        d, named = len(self.columns), {}
        if isinstance(self.kappa, Prior):
            named["kappa"] = hyper[:, -1]
        if isinstance(self.mean, Prior):
            named["mean"] = self._points(hyper[:, :d])
        if not isinstance(self.scale, np.ndarray):
            named["scale"] = self._variances(hyper[:, d : 2 * d])
        return named

    def switches(self, hyper: np.ndarray) -> dict[Name, np.ndarray]:
        return dict(zip(self.names, self._widened(self._switches(hyper)).T, strict=True)) if self.selects else {}

    @property
    def costs(self) -> Costs:
        d = len(self.columns)
        return Costs(2.3 + 0.3 * d, 30 + 5 * d, 100 + 60 * d)

    @property
    def n_learned(self) -> int:
        return 1 + len(self.columns) * sum(not isinstance(value, np.ndarray) for value in (self.mean, self.scale))

    def log_hyper_mass(self, hyper: np.ndarray, sizes: np.ndarray) -> float:
        mass = super().log_hyper_mass(hyper, sizes)
        if not self.selects:
            return mass
        switches = self._switches(hyper)
        share = len(relevant_columns(switches)) / len(switches)
        n_idle = len(switches) - len(relevant_columns(switches))
        # An idle column's scale is that of one cluster, and its mean's prior has the precision kappa.
        idle = log_idle_mass(n_idle, sizes) + n_idle * float(np.log(hyper[-1])) / 2
        return share * mass + idle + log_switch_mass(switches, sizes)

    def _switches(self, hyper: np.ndarray) -> np.ndarray:
        return hyper[..., 2 * len(self.columns) : 3 * len(self.columns)]
