"""Counts of events that vary more than Poisson ones."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dpfast._core import negative_binomial
from dpfast._data.table import Table
from dpfast.families._base import Costs, Family, Name, Rows
from dpfast.families._dispersed import (
    DispersedCountsModel,
    check_dispersion,
    default_dispersions,
    refuse_many_columns,
)
from dpfast.families._poisson import Poisson, PoissonModel
from dpfast.families._scalars import Setting, by_column, check_setting, chosen, modelled, refuse, refuse_vast, totals
from dpfast.priors import Gamma

DEFAULT_SHAPE = Gamma(1, 0.5, upper=2)  # under a larger shape all clusters look alike, and their number means nothing
MAX_EXPOSURE_RATIO = 1e6  # to the median, either way: the latent counts grow with it
MAX_MEAN = 1e18  # of a simulated count, as NumPy requires


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Family):
    """Over-dispersed counts, of mean μ = λ `exposure` and variance μ + `dispersion` μ², for each column on its own.

    Each cluster has its own λ, which is the result "rate". All clusters share a column's dispersion.

    Parameters
    ----------
    exposure : number or the name of a column
        The time, area or population behind each count. A named column is conditioned on, not modelled.
    dispersion : number or `priors.Gamma`
        From 1e-8, which is all but Poisson, to 1e4. By default it is learned.
    shape, mean : number or `priors.Gamma`
        Of the beta prime prior on λ. That has this mean, and becomes a gamma of this shape as the dispersion
        vanishes. By default both are learned, around the column's mean.
    """

    exposure: float | str = 1.0
    _: KW_ONLY
    dispersion: Setting | None = None
    shape: Setting | None = None
    mean: Setting | None = None

    data_defaults = ("dispersion", "mean")

    def __post_init__(self) -> None:
        Poisson(shape=self.shape, exposure=self.exposure)
        check_setting(self.mean, "mean", 1e100)
        check_dispersion(self.dispersion)

    @property
    def given(self) -> tuple[Name, ...]:
        return Poisson(exposure=self.exposure).given

    def bind(self, table: Table) -> NegativeBinomialModel:
        names = modelled(table, self.given)
        refuse_many_columns(table, len(names))
        rows = PoissonModel(names, (), self.exposure).encode(table)
        counts = rows[:, : len(names)]
        exposures = rows[:, -1:] if self.given else np.full((len(rows), 1), self.exposure, float)
        is_exposed = exposures > 0
        typical = float(np.quantile(exposures[is_exposed], 0.5, method="lower")) if is_exposed.any() else 1.0
        ratios = np.where(is_exposed, exposures / typical, 1)
        if self.given:
            reason = f"over {MAX_EXPOSURE_RATIO:g} times larger or smaller than the median exposure, {typical:g}"
            refuse(table.select(self.given), np.maximum(ratios, 1 / ratios) > MAX_EXPOSURE_RATIO, exposures, reason)
            refuse_vast(table, totals(counts / np.minimum(ratios, 1)).max())
        times = totals(np.where(np.isnan(counts), 0, exposures))
        rates = (totals(counts) + 0.5) / np.where(times > 0, times, typical)
        hyper = by_column(
            chosen(self.shape, [DEFAULT_SHAPE] * len(names)),
            chosen(self.mean, [Gamma(0.5, 0.25 / rate) for rate in rates]),
            chosen(self.dispersion, default_dispersions(_pooled_dispersions(counts, exposures * rates))),
        )
        return NegativeBinomialModel(names, hyper, self.exposure, typical)


def _pooled_dispersions(counts: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Estimate each column's dispersion by moments, but as no less than would double a typical count's variance."""
    means = np.where(np.isnan(counts), np.nan, means)
    squares, poisson_part = totals((counts - means) ** 2), totals(means)
    return np.maximum(squares - poisson_part, poisson_part + 1) / (totals(means**2) + 1)


@dataclass(frozen=True, eq=False)
class NegativeBinomialModel(DispersedCountsModel, PoissonModel):  # type: ignore[misc]
    """`NegativeBinomial`, bound to data. Its rows are those of `Poisson`; its prior is stated at `typical_exposure`."""

    hyper_names = ("shape", "mean", "dispersion")  # type: ignore[assignment]

    typical_exposure: float

    def _column_kernel(
        self, rows: np.ndarray, column: int, hyper: Any, latent: np.ndarray | None
    ) -> negative_binomial.NegativeBinomial:
        ratios = rows[:, -1] / self.typical_exposure if self.given else 1.0
        return negative_binomial.NegativeBinomial(rows[:, column], ratios, self.typical_exposure, hyper, latent)

    def latent(self, rows: np.ndarray, rng: np.random.Generator) -> Rows:
        # Under one exposure and a fixed dispersion, the counts are conjugate as they stand.
        return super().latent(rows, rng) if self.given or isinstance(self.hyper[2], Gamma) else None

    @property
    def pins_rows(self) -> bool:
        return bool(self.given)

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        dispersion = drawn[:, 2::3]
        means = np.exp(np.minimum(drawn[:, 0::3] - drawn[:, 1::3], np.log(MAX_MEAN * dispersion))) / dispersion
        return {"rate": means / self.typical_exposure, "dispersion": dispersion}

    def _draw(
        self, rows: np.ndarray, row: Any, column: Any, drawn: np.ndarray, cluster: Any, rng: np.random.Generator
    ) -> np.ndarray:
        rate, dispersion = (values[cluster, column] for values in self.parameters(drawn).values())
        means = rate * (rows[row, -1] if self.given else self.exposure) * rng.gamma(1 / dispersion, dispersion)
        return rng.poisson(np.minimum(means, MAX_MEAN))

    @property
    def costs(self) -> Costs:
        d = len(self.names)
        redraw, integrate = (1200 * d, 650 * d) if self.given else (30 * d, 0)
        return Costs(30 * d, 50 * d, 20 + 600 * self.n_learned, redraw, integrate)
