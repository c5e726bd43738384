"""Multivariate t clusters: Gaussian ones in which each row has a latent weight."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from dpfast._core import family as compiled
from dpfast._core import gaussian_rows, student
from dpfast._core.gaussian_prior import GaussianPrior
from dpfast._data.table import Table
from dpfast.families._base import Costs, Rows
from dpfast.families._gaussian import Gaussian, GaussianModel
from dpfast.families._scalars import check_setting
from dpfast.families._truncated import draw_in_boxes
from dpfast.priors import Gamma

DEFAULT_DF = Gamma(2, 0.1)  # Juárez and Steel's: nearly flat from 5 to 30, and small where the variance is infinite


@dataclass(frozen=True, kw_only=True, eq=False)
class StudentT(Gaussian):
    """Multivariate t clusters, whose heavy tails take in rows that would need Gaussian clusters of their own.

    A row is N(μ, Σ / w), with w ~ Gamma(`df` / 2, `df` / 2). The results are μ as "mean", Σ as "shape", and "df".
    Above two degrees of freedom, a cluster's covariance is Σ `df` / (`df` - 2).

    Parameters
    ----------
    df : number or `priors.Gamma`
        The degrees of freedom, which all clusters share: from 0.5 to 1,000. By default ``Gamma(2, 0.1)``.
    mean, kappa, dof, scale, resolution, measured
        As for `Gaussian`. `dof` is that of the inverse Wishart prior on Σ.
    """

    df: float | Gamma | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_setting(self.df, "df")
        least, most = student.DF_RANGE
        if self.df is not None and not least <= _typical(self.df) <= most:
            raise ValueError(f"df must be from {least:g} to {most:g}, or a prior that is centred there, not {self.df}")

    def bind_latent(self, table: Table) -> StudentTModel:
        normal = super().bind_latent(table)
        prior = {entry.name: getattr(normal, entry.name) for entry in fields(normal)}
        return StudentTModel(**prior, df=DEFAULT_DF if self.df is None else self.df)


@dataclass(frozen=True, eq=False)
class StudentTModel(GaussianModel):
    """`StudentT`, bound to data. Its latent values are a pair: those of `GaussianModel`, and a column of weights."""

    df: float | Gamma = field(kw_only=True)

    matrix_name = "shape"

    def latent(self, rows: np.ndarray, rng: np.random.Generator) -> Rows:
        df = _typical(self.df)
        return super().latent(rows, rng), rng.gamma(df / 2, 2 / df, (len(rows), 1))

    def draw_latent(self, rows: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Rows:
        d, z = self.space.rank, self._coordinates(rows)
        widths = self._widths(rows) if self.rounding else np.zeros(1)
        shapes = gaussian_rows.covariances(drawn, d)
        values, weights = draw_in_boxes(z, widths, drawn[:, 1 : 1 + d], shapes, labels, rng, df=drawn[0, -2])
        return values, weights[:, np.newaxis]

    def kernel(self, rows: np.ndarray, latent: Rows = None) -> student.StudentT:
        values, weights = latent or (None, None)
        hyper, prior = self._compiled_prior
        widths = self._kernel_widths(rows, values)
        reading = self._reading | {"latent": values}
        return student.StudentT(rows, [*hyper, self.df], GaussianPrior(**prior), widths, weights, **reading)

    def scattered_kernels(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> list[compiled.Family]:
        # Without weights a kernel integrates them out, so only rounded values need several.
        scatter = super().latent
        return [self.kernel(rows, (scatter(rows, rng), None)) for _ in range(count if self.rounding else 1)]

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return super().parameters(drawn) | {"df": drawn[:, -2]}

    def factored_parameters(self, drawn: np.ndarray) -> dict[str, Any]:
        return super().factored_parameters(drawn) | {"df": drawn[:, -2]}

    @property
    def prior(self) -> dict[str, Any]:
        return super().prior | {"df": self.df}

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        named = super().hyperparameters(hyper[:, :-1])
        if isinstance(self.df, Gamma):
            named["df"] = hyper[:, -1]
        return named

    @property
    def costs(self) -> Costs:
        score, refresh, update = super().costs[:3]
        return Costs(score + 2, refresh + 40, update + 100, redraw=30.0, integrate=100.0)

    def log_hyper_mass(self, hyper: np.ndarray, sizes: np.ndarray) -> float:
        return super().log_hyper_mass(hyper[:-1], sizes)

    def coarseness(self, clusters: np.ndarray) -> float:
        return 1.0

    def _complete(self, z: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        gaussian_rows.complete(z, drawn, labels.astype(np.intc), rng, np.ascontiguousarray(drawn[:, -2]))


def _typical(df: float | Gamma) -> float:
    return df.typical if isinstance(df, Gamma) else df
