"""Waiting times, with a gamma prior on each cluster's rate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpfast._core import rates
from dpfast._data.table import Table
from dpfast.families._base import Costs, Family
from dpfast.families._rounding import Rounding, find_rounding, stated_rounding
from dpfast.families._scalars import ScalarModel, Setting, by_column, check_setting, chosen, refuse, totals
from dpfast.families._standardise import typical_rows
from dpfast.priors import Gamma

MAX_RATIO = 1e80  # between a column's mean and any value or rate


@dataclass(frozen=True, kw_only=True, eq=False)
class Exponential(Family):
    """Waiting times: x ~ Exponential(λ) and λ ~ Gamma(`shape`, `rate`), for each column on its own.

    Parameters
    ----------
    shape, rate : number or `priors.Gamma`
        `rate` is in the data's units. A prior has a value learned for each column. By default both are learned.
    resolution : number or (d,) array
        Each value stands for an interval of this width, cut off at 0. By default it is found from the ties in
        each column, and zeros stand for small values, unless `rate` is fixed. 0 takes the values as exact.
    """

    shape: Setting | None = None
    rate: Setting | None = None
    resolution: Any = None

    data_defaults = ("rate",)

    def __post_init__(self) -> None:
        check_setting(self.shape, "shape")
        check_setting(self.rate, "rate", 1e100)

    def bind(self, table: Table) -> ExponentialModel:
        values, d = table.numbers(), len(table.names)
        refuse(table, values < 0, values, "but a waiting time cannot be negative")
        units = totals(values / np.maximum(np.count_nonzero(values > 0, axis=0), 1))
        units[units == 0] = 1
        if self.resolution is not None:
            rounding = stated_rounding(self.resolution, units)
        elif self.rate is None or isinstance(self.rate, Gamma):
            rounding = _with_zeros(find_rounding(typical_rows(values), np.arange(d)), values, units)
        else:
            rounding = Rounding(np.zeros(d))
        standardised: list[Setting] = [Gamma(0.5, 0.5)] * d
        if self.rate is not None:
            standardised = [_in_units(self.rate, unit) for unit in units]
        hyper = by_column(chosen(self.shape, [Gamma(1, 1, upper=1)] * d), standardised)
        return ExponentialModel(table.names, hyper, units, rounding)


def _in_units(rate: Setting, unit: float) -> Setting:
    if not 1 / MAX_RATIO < (rate.typical if isinstance(rate, Gamma) else rate) / unit < MAX_RATIO:
        raise ValueError(f"rate must be within a factor of {MAX_RATIO:g} of the data's mean, {unit:g}")
    return Gamma(rate.shape, rate.rate * unit, float(rate.upper / unit)) if isinstance(rate, Gamma) else rate / unit


def _with_zeros(rounding: Rounding, values: np.ndarray, units: np.ndarray) -> Rounding:
    """Give zeros an interval. Even one exact zero lets the density grow without bound as `rate` falls."""
    covered = {*np.flatnonzero(rounding.resolution), *(column for column, value, _ in rounding.lumps if value == 0)}
    lumps = list(rounding.lumps)
    for column in sorted({*np.flatnonzero((values == 0).any(axis=0))} - covered):
        least = np.min(values[:, column], where=values[:, column] > 0, initial=np.inf)
        lumps.append((int(column), 0.0, float(min(least, units[column]))))
    return Rounding(rounding.resolution, tuple(lumps))


@dataclass(frozen=True, eq=False)
class ExponentialModel(ScalarModel):
    """`Exponential`, bound to data. The kernel and `hyper` measure each column in its `units`."""

    hyper_names = ("shape", "rate")
    kind = "continuous"
    parameter_name = "rate"

    units: np.ndarray
    rounding: Rounding

    @property
    def resolution(self) -> np.ndarray:
        return self.rounding.resolution

    def encode(self, table: Table) -> np.ndarray:
        table = table.select(self.names)
        values = table.numbers()
        refuse(
            table, values / np.float64(MAX_RATIO) > self.units, values, f"over {MAX_RATIO:g} times the column's mean"
        )
        return values

    def latent(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        # New rows may be negative, and have density 0. Rows that a chain is to fit may not.
        for row, column in np.argwhere(rows < 0)[:1]:
            raise ValueError(f"row {row}, column {self.names[column]!r} is negative, but a waiting time cannot be")
        if not self.rounding:
            return None
        values, reach = rows / self.units, self._widths(rows) / 2
        low = np.maximum(values - reach, 0)
        return np.ascontiguousarray(low + (values + reach - low) * rng.random(rows.shape))

    def draw_latent(self, rows: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Any:
        values, reach = rows / self.units, self._widths(rows) / 2
        low, rate = np.maximum(values - reach, 0), np.maximum(drawn[labels, 1::2], 1 / MAX_RATIO)
        return low - np.log1p(rng.random(rows.shape) * np.expm1(-rate * (values + reach - low))) / rate

    def kernel(self, rows: np.ndarray, latent: np.ndarray | None = None) -> rates.Exponential:
        widths = None if latent is None else self._widths(rows)
        return rates.Exponential(rows, self.hyper, widths, spread=self.units, latent=latent)

    def log_jacobian(self, table: Table) -> np.ndarray:
        values = table.select(self.names).numbers()
        return np.where((values < 0).any(axis=1), -np.inf, ~np.isnan(values) @ -np.log(self.units))

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return {"rate": drawn[:, 1::2] / self.units}

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        return super().hyperparameters(hyper * self._hyper_units)

    def _draw(
        self, rows: np.ndarray, row: Any, column: Any, drawn: np.ndarray, cluster: Any, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.exponential(self.units[column] / np.maximum(drawn[cluster, 2 * column + 1], 1 / MAX_RATIO))

    @property
    def description(self) -> str:
        return super().description + self.rounding.note

    @property
    def costs(self) -> Costs:
        return Costs(2 + 5 * len(self.names), 20 + 55 * len(self.names), 20 + 300 * self.n_learned)

    def coarseness(self, clusters: np.ndarray) -> float:
        counts, times = clusters[:, :-1:2], clusters[:, 1::2]
        blur = self.rounding.widest / self.units * counts
        return float(np.average(np.max(blur / (blur + times + 1e-300), axis=1) ** 2, weights=counts.max(axis=1) + 1e-9))

    def _widths(self, rows: np.ndarray) -> np.ndarray:
        return self.rounding.widths(rows) / self.units

    @cached_property
    def _hyper_units(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.units)), self.units]).ravel()
