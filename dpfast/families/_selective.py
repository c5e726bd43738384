"""The default `Gaussian`, which learns which of its columns take part in the clusters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from dpfast._core.gaussian_prior import GaussianPrior
from dpfast._core.selective_steps import SelectiveGaussian
from dpfast._data.table import Table
from dpfast.families._base import Family, Marginal, Model, Name, Rows
from dpfast.families._gaussian import Gaussian, GaussianModel, default_dof_range, default_kappa
from dpfast.families._measured_model import MeasuredModel
from dpfast.families._standardise import whole_space
from dpfast.families._switches import log_idle_mass, log_switch_mass, relevant_columns
from dpfast.priors import Gamma

FEWEST_COLUMNS = 3  # of a whole table: one idle column hides nothing, and components in the other overlap more freely
MAX_COLUMNS = 256  # setting all of them aside, one by one, takes time that grows as the fourth power
KEPT_PRIORS = 64  # of a kernel: its switches mostly come back to a few states
IDLE_PRIOR = 1.0, 3.0  # κ and ν: a row's worth of the column's centre, and three of its spread
SCREENED_ROWS = 5000  # show any correlation that matters
DEPENDENCE_LEVEL = 0.001  # the chance that some column of a table of noise is taken to depend on the others
GROSS_DEVIATIONS, RIDGE = 10, 1e-8  # so that neither an outlier nor a near copy upsets that test
LEAST_LOADING = 1e-6  # below this, a column that others determine does not depend on one of them


def with_switches(family: Family, model: Model, table: Table, *, alone: bool) -> Model:
    """Give switches to the model of a `Gaussian` whose whole prior is the default. `alone`: it is the only block."""
    if not isinstance(family, Gaussian):
        return model
    rows = model.encode(table.take(slice(None, None, 1 + table.n_rows // SCREENED_ROWS)))
    if isinstance(model, MeasuredModel):
        return replace(model, model=_with_switches(family, model.model, model.latent_rows(rows).points, alone))
    return _with_switches(family, model, rows, alone)


def _with_switches(family: Gaussian, model: Model, values: np.ndarray, alone: bool) -> Model:
    if not (isinstance(model, GaussianModel) and type(model) is GaussianModel):
        return model
    d = model.space.rank
    is_default = all(value is None for value in (family.mean, family.kappa, family.dof, family.scale))
    if not is_default or model.space.basis is not None or d > MAX_COLUMNS or (alone and d < FEWEST_COLUMNS):
        return model
    counts = [max(r, 1) for r in range(d + 1)]  # with no relevant column, the hyperparameters wait as for one
    excess = np.array([default_dof_range(r) for r in counts]) - np.c_[counts]
    return SelectiveGaussianModel(
        **_fields(model),
        dof_ranges=excess + np.c_[: d + 1],
        kappa_caps=np.array([default_kappa(r).upper for r in counts]),
        idle_prior=IDLE_PRIOR,
        dependent=_dependent(model.space.coordinates(values)),
    )


def _dependent(z: np.ndarray) -> np.ndarray:
    """Mark the columns that the others plainly predict, by the F test of their regression on them.

    Such a column is not idle. Yet its covariances can cost about as much as they gain, and its switch then seldom
    flips, so that chains disagree.
    """
    from scipy.special import betainc

    n, d = z.shape
    if not 1 < d < n - 1:
        return np.zeros(d, bool)
    z = np.clip(np.nan_to_num(z), -GROSS_DEVIATIONS, GROSS_DEVIATIONS)
    scatter = np.cov(z, rowvar=False) + RIDGE * np.eye(d)
    unexplained = np.minimum(1 / (scatter.diagonal() * np.linalg.inv(scatter).diagonal()), 1)
    return betainc((n - d) / 2, (d - 1) / 2, unexplained) < DEPENDENCE_LEVEL / d


def _fields(model: GaussianModel) -> dict[str, Any]:
    return {entry.name: getattr(model, entry.name) for entry in fields(GaussianModel)}


@dataclass(frozen=True, eq=False)
class SelectiveGaussianModel(GaussianModel):
    """`GaussianModel` in the relevant columns, and one normal for all clusters in each of the others.

    With r relevant columns, dof is learned within `dof_ranges[r]`, and kappa's prior ends at `kappa_caps[r]`.
    `idle_prior` holds the kappa and dof of an idle column's normal-inverse-gamma prior, about its centre and spread.
    """

    dof_ranges: np.ndarray = field(kw_only=True)
    kappa_caps: np.ndarray = field(kw_only=True)
    idle_prior: tuple[float, float] = field(kw_only=True)
    dependent: np.ndarray = field(kw_only=True)  # the coordinates whose switches are held on

    def kernel(self, rows: np.ndarray, latent: Rows = None) -> SelectiveGaussian:
        hyper, prior = self._compiled_prior
        return SelectiveGaussian(
            rows,
            np.concatenate([hyper, np.repeat([1.0, 0.0, 1.0], self.space.rank)]),
            GaussianPrior(**prior),
            self._kernel_widths(rows, latent),
            limits=self._limits,
            prior_of=lru_cache(KEPT_PRIORS)(lambda relevant: GaussianPrior(**self._prior_arguments(relevant))),
            scale_prior=(self.scale_weight, self.scale_mean),
            idle_prior=self.idle_prior,
            held=self.dependent.astype(np.intc),
            latent=latent,
            **self._reading,
        )

    @property
    def description(self) -> str:
        return super().description.removeprefix("Selective")

    def without_switches(self) -> GaussianModel:
        return GaussianModel(**_fields(self))

    def switches(self, hyper: np.ndarray) -> dict[Name, np.ndarray]:
        # A column that others determine is relevant when any of those is, and a constant one never.
        own, depends = self._parts(hyper)[1], np.abs(self.space.loadings) > LEAST_LOADING
        return {name: own[:, on].max(axis=1, initial=0) for name, on in zip(self.names, depends.T, strict=True)}

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        gaussian, switches, _, _ = self._parts(hyper)
        named = super().hyperparameters(gaussian)
        if "dof" in named:
            named["dof"] -= np.sum(1 - switches, axis=1)
        return named

    def marginal(self, names: tuple[Name, ...]) -> Marginal | None:
        columns, at = self.space.columns, [self.names.index(name) for name in names]
        smaller = self.without_switches().marginal(names)
        if smaller is None or not np.isin(at, columns).all():
            return None
        inner = np.searchsorted(columns, at)

        def project(hyper: np.ndarray) -> np.ndarray:
            gaussian, *by_column = self._parts(hyper)
            return np.hstack([smaller.hyper(gaussian), *(part[:, inner] for part in by_column)])

        ranges, caps = self.dof_ranges[: len(at) + 1], self.kappa_caps[: len(at) + 1]
        model = replace(
            self, dof_ranges=ranges, kappa_caps=caps, dependent=self.dependent[inner], **_fields(smaller.model)
        )
        return Marginal(model, smaller.statistics, project)

    def n_learned_at(self, hyper: np.ndarray) -> int:
        relevant = relevant_columns(self._parts(hyper)[1])
        return self._alone(relevant).n_learned + 2 * (self.space.rank - len(relevant))

    def sparse_hyper(self, hyper: np.ndarray) -> np.ndarray:
        d, (gaussian, _, means, precisions) = self.space.rank, self._parts(hyper)
        kappa, _, variance, excess = self._alone(np.arange(1))._compiled_prior[0]
        scale = variance * np.eye(d)[self._lower]
        return np.concatenate([[kappa], gaussian[1 : 1 + d], scale, [excess], np.arange(d) == 0, means, precisions])

    def log_hyper_mass(self, hyper: np.ndarray, sizes: np.ndarray) -> float:
        gaussian, switches, _, _ = self._parts(hyper)
        d, relevant = self.space.rank, relevant_columns(switches)
        scale = np.zeros((d, d))
        scale[self._lower] = gaussian[1 + d : -1]
        own_scale = scale[np.ix_(relevant, relevant)][np.tril_indices(len(relevant))]
        own = np.concatenate([gaussian[:1], gaussian[1 + relevant], own_scale, gaussian[-1:]])
        # A model's mass leaves out a constant, which depends on r. With no clusters, a scale at its prior mean has all.
        alone, identity = self._alone(relevant), np.eye(len(relevant))[np.tril_indices(len(relevant))]
        typical = np.concatenate([own[: 1 + len(relevant)], identity * self.scale_mean * (len(relevant) + 1), [1]])
        constant = 0 if self.spherical else alone.log_hyper_mass(typical, np.zeros(0))
        mass = alone.log_hyper_mass(own, sizes) - constant
        return mass + log_idle_mass(d - len(relevant), sizes) + log_switch_mass(switches, sizes)

    def _parts(self, hyper: np.ndarray) -> list[np.ndarray]:
        """Split the last axis into `GaussianModel`'s hyperparameters, the switches, and idle means and precisions."""
        return np.split(hyper, self.space.rank * np.arange(-3, 0), axis=-1)

    def _alone(self, relevant: np.ndarray) -> GaussianModel:
        """Return the model of some of the coordinates."""
        r, columns = len(relevant), self.space.columns[relevant]
        changes = {
            "names": tuple(self.names[column] for column in columns),
            "space": whole_space(self.space.center[columns], self.space.spread[columns]),
            "mean": self.mean[columns],
            "kappa": replace(self.kappa, upper=self.kappa_caps[r]) if isinstance(self.kappa, Gamma) else self.kappa,
            "dof": self.dof_ranges[r, 0],
            "most_dof": self.dof_ranges[r, 1],
            "least_variances": None if self.least_variances is None else self.least_variances[relevant],
        }
        return GaussianModel(**_fields(self) | changes)

    @cached_property
    def _prior_arguments(self) -> Callable[[tuple[int, ...]], dict[str, Any]]:
        """Gives those of `GaussianPrior` for some coordinates. Kernels can share these, but not its scratch space."""
        return lru_cache(KEPT_PRIORS)(lambda relevant: self._alone(np.array(relevant))._compiled_prior[1])

    @cached_property
    def _limits(self) -> np.ndarray:
        from scipy.special import gammainc

        kappa, masses = self.kappa, np.ones(len(self.kappa_caps))
        if isinstance(kappa, Gamma):
            masses = gammainc(kappa.shape, kappa.rate * self.kappa_caps)
        return np.column_stack([self.dof_ranges, self.kappa_caps, np.log(masses)])
