"""Counts of events, with a gamma prior on each cluster's rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._core import rates
from dpfast._data.table import Table
from dpfast.families._base import Costs, Family, Name
from dpfast.families._scalars import (
    ScalarModel,
    Setting,
    by_column,
    check_setting,
    chosen,
    modelled,
    refuse,
    refuse_vast,
    totals,
)
from dpfast.priors import Gamma

EXPOSURES = 1e-50, 1e50


@dataclass(frozen=True, kw_only=True, eq=False)
class Poisson(Family):
    """Counts: x ~ Poisson(λ `exposure`) and λ ~ Gamma(`shape`, `rate`), for each column on its own.

    Parameters
    ----------
    shape, rate : number or `priors.Gamma`
        A prior has a value learned for each column. By default both are learned, around the column's mean.
    exposure : number or the name of a column
        The time, area or population behind each count. A named column is conditioned on, not modelled.
    """

    shape: Setting | None = None
    rate: Setting | None = None
    exposure: float | str = 1.0

    data_defaults = ("shape", "rate")

    def __post_init__(self) -> None:
        check_setting(self.shape, "shape")
        check_setting(self.rate, "rate", 1e100)
        if not self.given:
            checks.real(self.exposure, "exposure", *EXPOSURES)

    @property
    def given(self) -> tuple[Name, ...]:
        return (self.exposure,) if isinstance(self.exposure, str) else ()

    def bind(self, table: Table) -> PoissonModel:
        names = modelled(table, self.given)
        rows = PoissonModel(names, (), self.exposure).encode(table)
        seen = ~np.isnan(rows[:, : len(names)])
        events = totals(rows[:, : len(names)]) + 0.5
        times = totals(np.where(seen, rows[:, -1:] if self.given else self.exposure, 0))
        # The cap keeps the prior to the worth of half a row, or nearly: clusters must be free to differ.
        shapes = [Gamma(1, 0.2, upper=max(2, mean / 2)) for mean in events / np.maximum(seen.sum(axis=0), 1)]
        inverse_means = np.where(times > 0, times, 1) / events
        hyper = by_column(chosen(self.shape, shapes), chosen(self.rate, [Gamma(0.5, 0.25 / b) for b in inverse_means]))
        return PoissonModel(names, hyper, self.exposure)


@dataclass(frozen=True, eq=False)
class PoissonModel(ScalarModel):
    """`Poisson`, bound to data. A column of exposures comes last in its rows."""

    hyper_names = ("shape", "rate")
    kind = "count"
    parameter_name = "rate"

    exposure: float | str

    @property
    def given(self) -> tuple[Name, ...]:
        return (self.exposure,) if isinstance(self.exposure, str) else ()

    def encode(self, table: Table) -> np.ndarray:
        counts = table.select(self.names).counts()
        refuse_vast(table, totals(counts).max())
        if not self.given:
            return counts
        table = table.select(self.given)
        exposure = table.numbers().astype(float)
        usable = (EXPOSURES[0] < exposure) & (exposure < EXPOSURES[1])
        usable |= (exposure == 0) & ~(counts > 0).any(axis=1, keepdims=True)
        reason = "but an exposure must be from {:g} to {:g}, or 0 beside counts of 0".format(*EXPOSURES)
        refuse(table, ~usable, exposure, reason)
        return np.hstack([counts, exposure])

    def kernel(self, rows: np.ndarray, latent: None = None) -> rates.Poisson:
        return rates.Poisson(rows, self.hyper, 0.0 if isinstance(self.exposure, str) else self.exposure)

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return {"rate": drawn[:, 1::2]}

    def _draw(
        self, rows: np.ndarray, row: Any, column: Any, drawn: np.ndarray, cluster: Any, rng: np.random.Generator
    ) -> np.ndarray:
        means = drawn[cluster, 2 * column + 1] * (rows[row, -1] if self.given else self.exposure)
        return rng.poisson(np.minimum(means, 1e18))

    @property
    def costs(self) -> Costs:
        return Costs(2 + 9 * len(self.names), 20 + 55 * len(self.names), 20 + 300 * self.n_learned)
