"""Successes in a known number of trials, with a beta prior on each cluster's probability."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._core import binomial, categorical, dirichlet
from dpfast._data.table import Table
from dpfast.families._base import Costs, Family, Name
from dpfast.families._scalars import (
    MAX_TOTAL,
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


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    """Successes: x ~ Binomial(`trials`, p) and p ~ Beta(`a`, `b`), for each column on its own.

    Parameters
    ----------
    trials : int or the name of a column
        1 gives Bernoulli. A named column is conditioned on, not modelled.
    a, b : number or `priors.Gamma`
        A prior has a value learned for each column. By default both are learned, around the column's odds.
    """

    trials: int | str = 1
    _: KW_ONLY
    a: Setting | None = None
    b: Setting | None = None

    data_defaults = ("a", "b")

    def __post_init__(self) -> None:
        check_setting(self.a, "a")
        check_setting(self.b, "b")
        if not self.given:
            whole = isinstance(self.trials, float | np.floating) and self.trials % 1 == 0
            checks.integer(int(self.trials) if whole else self.trials, "trials", 1, int(MAX_TOTAL))

    @property
    def given(self) -> tuple[Name, ...]:
        return (self.trials,) if isinstance(self.trials, str) else ()

    def bind(self, table: Table) -> BinomialModel:
        names = modelled(table, self.given)
        rows = BinomialModel(names, (), self.trials).encode(table)
        seen = ~np.isnan(rows[:, : len(names)])
        trials = totals(np.where(seen, rows[:, -1:] if self.given else self.trials, 0))
        share = (totals(rows[:, : len(names)]) + 0.5) / (trials + 1)
        # The prior means of a and b have the column's odds, and are vague enough for clusters that are all alike.
        a, b = [Gamma(0.5, (1 - p) / 25) for p in share], [Gamma(0.5, p / 25) for p in share]
        return BinomialModel(names, by_column(chosen(self.b, b), chosen(self.a, a)), self.trials)


@dataclass(frozen=True, eq=False)
class BinomialModel(ScalarModel):
    """`Binomial`, bound to data. A column of trials comes last in its rows."""

    hyper_names = ("b", "a")  # as the kernel's cells are: failures, then successes
    kind = "count"
    parameter_name = "probability"

    trials: int | str

    @property
    def given(self) -> tuple[Name, ...]:
        return (self.trials,) if isinstance(self.trials, str) else ()

    def encode(self, table: Table) -> np.ndarray:
        table = table.select(self.kinds)
        rows = table.counts()
        if isinstance(self.trials, str):
            refuse(table.select(self.given), np.isnan(rows[:, -1:]), rows[:, -1:], "but the trials must be known")
            refuse(table, rows > rows[:, -1:], rows, f"more than that row's trials in {self.trials!r}")
            refuse_vast(table, rows[:, -1].sum(dtype=float))
        else:
            advice = "; trials is a number, or the name of a column"
            refuse(table, rows > np.float64(self.trials), rows, f"more than trials={self.trials}{advice}")
            refuse_vast(table, float(self.trials) * len(rows))
        return rows

    def kernel(self, rows: np.ndarray, latent: None = None) -> dirichlet.Dirichlet:
        if self.trials == 1:
            return categorical.Categorical(rows, [2] * len(self.names), self.hyper)
        return binomial.Binomial(rows, self.hyper, 0 if isinstance(self.trials, str) else self.trials)

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return {"probability": np.exp(drawn[:, 1::2])}

    def _draw(
        self, rows: np.ndarray, row: Any, column: Any, drawn: np.ndarray, cluster: Any, rng: np.random.Generator
    ) -> np.ndarray:
        trials = rows[row, -1].astype(np.int64) if self.given else int(self.trials)
        return rng.binomial(trials, np.exp(drawn[cluster, 2 * column + 1]))

    @property
    def costs(self) -> Costs:
        d = len(self.names)
        return Costs(2 + (0.7 if self.trials == 1 else 9) * d, 20 + 110 * d, 20 + 550 * self.n_learned)
