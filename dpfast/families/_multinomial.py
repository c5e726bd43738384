"""Rows of counts, such as the words of documents, with a Dirichlet prior on each cluster's probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dpfast._core import multinomial
from dpfast._data.table import MAX_DENSE, Table
from dpfast.families._base import Costs, Family, Name, Rows
from dpfast.families._categorical import MAX_CELLS
from dpfast.families._scalars import MAX_TOTAL, ScalarModel, Setting, check_setting, refuse_vast
from dpfast.priors import Gamma


@dataclass(frozen=True, kw_only=True, eq=False)
class Multinomial(Family):
    """Rows of counts: x ~ Multinomial(the row's total, p) and p ~ Dirichlet(`concentration`, ...).

    Sparse data stay sparse. A row with missing counts is multinomial over its other columns, given their total.

    Parameters
    ----------
    concentration : number or `priors.Gamma`
        That of each column. By default it is learned, and is the mean of concentrations that are in proportion
        to the square roots of the columns' totals.
    """

    concentration: Setting | None = None

    data_defaults = ("concentration",)

    def __post_init__(self) -> None:
        check_setting(self.concentration, "concentration")

    def bind(self, table: Table) -> MultinomialModel:
        n, d = table.n_rows, len(table.names)
        if not 2 <= d <= MAX_CELLS:
            raise ValueError(f"Multinomial takes from 2 to {MAX_CELLS:,} columns, and {table.argument} has {d:,}")
        matrix = table.sparse_counts()
        if self.concentration is not None:
            return MultinomialModel(table.names, (self.concentration,), np.ones(1), matrix.nnz / n)
        counts = np.bincount(matrix.indices, np.nan_to_num(matrix.data), d) + 0.5
        prior = Gamma(0.5, 0.05 / counts.mean(), upper=MAX_TOTAL / d)  # vague, for the reason that `Categorical` gives
        # In proportion to the totals themselves, the prior would fit their noise. A huge concentration, under which
        # all clusters are alike, would then beat true groups of short rows.
        weights = np.sqrt(counts)
        return MultinomialModel(table.names, (prior,), weights / weights.mean(), matrix.nnz / n)


@dataclass(frozen=True, eq=False)
class MultinomialModel(ScalarModel):
    """`Multinomial`, bound to data. Its rows are a compressed sparse matrix, with `entries` a row on average."""

    hyper_names = ("concentration",)
    kind = "count"
    parameter_name = "probabilities"

    # They follow from the data and `hyper`, by a rule that has changed, so a checkpoint's own need not match.
    weights: np.ndarray = field(compare=False)
    entries: float

    def encode(self, table: Table) -> Any:
        matrix = table.select(self.names).sparse_counts()
        refuse_vast(table, np.nansum(matrix.data))
        return matrix

    def latent(self, rows: Any, rng: np.random.Generator) -> np.ndarray | None:
        return np.nan_to_num(rows.data) if np.isnan(rows.data).any() else None

    def draw_latent(self, rows: Rows, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Rows:
        latent, (holes, owners) = np.nan_to_num(rows.data), _holes(rows)
        incomplete, position = np.unique(owners, return_inverse=True)
        latent[holes] = _completed(rows[incomplete], drawn[labels[incomplete]], rng)[position, rows.indices[holes]]
        return latent

    def renewed_latent(
        self,
        rows: Rows,
        old_rows: Rows,
        old_latent: Rows,
        parameters: Callable[[], np.ndarray],
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> Rows:
        latent = self.latent(rows, rng)
        if latent is None:
            return None
        changed = changed_rows(rows, old_rows)
        (holes, owners), (old_holes, old_owners) = _holes(rows), _holes(old_rows)
        if old_latent is not None:
            latent[holes[~changed[owners]]] = old_latent[old_holes[~changed[old_owners]]]
        if len(redrawn := np.unique(owners[changed[owners]])):
            fresh = self.draw_latent(part := rows[redrawn], parameters(), labels[redrawn], rng)
            latent[holes[changed[owners]]] = fresh[np.isnan(part.data)]
        return latent

    def kernel(self, rows: Any, latent: np.ndarray | None = None) -> multinomial.Multinomial:
        return multinomial.Multinomial(rows, self.hyper, self.weights, latent)

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return {"probabilities": np.exp(drawn)}

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        return {"concentration": hyper[:, 0]} if self.n_learned else {}

    def decode(self, rows: Any) -> dict[Name, np.ndarray]:
        return super().decode(_dense(rows))

    def simulate(
        self, rows: Any, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator, *, fresh: bool
    ) -> dict[Name, np.ndarray]:
        if not fresh:
            return super().decode(_completed(rows, drawn[labels], rng))
        totals = np.nansum(_dense(rows), axis=1).astype(np.int64)
        return super().decode(rng.multinomial(totals, np.exp(drawn[labels]) * (1 - 1e-12)).astype(float))

    @property
    def costs(self) -> Costs:
        d = len(self.names)
        return Costs(30 + self.entries, 400 + d, 20 + (1000 + 5 * d) * self.n_learned)


def _dense(rows: Any) -> np.ndarray:
    if rows.shape[0] * rows.shape[1] > MAX_DENSE:
        raise ValueError(f"{rows.shape[0]:,} rows of {rows.shape[1]:,} counts are too many to write out: ask for fewer")
    return rows.toarray()


def _completed(rows: Any, log_probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the missing counts, which are negative multinomial: Poisson ones that share a gamma factor."""
    values = _dense(rows)
    holes = np.isnan(values)
    some = holes.any(axis=1)
    logs, missing = log_probabilities[some], holes[some]
    log_seen = np.logaddexp.reduce(logs, axis=1, where=~missing, initial=-np.inf, keepdims=True)
    factors = rng.standard_gamma(np.nansum(values[some], axis=1, keepdims=True))
    means = np.exp(np.minimum(logs - log_seen, 50)) * factors
    values[holes] = rng.poisson(np.minimum(means[missing], 1e12))
    return values


def _holes(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the missing counts among the matrix's entries, and their rows."""
    holes = np.flatnonzero(np.isnan(rows.data))
    return holes, np.searchsorted(rows.indptr, holes, "right") - 1


def changed_rows(rows: Any, old_rows: Any) -> np.ndarray:
    return (_holes_marked(rows) != _holes_marked(old_rows)) @ np.ones(rows.shape[1]) > 0


def _holes_marked(rows: Any) -> Any:
    marked = rows.copy()
    np.nan_to_num(marked.data, copy=False, nan=-1)
    return marked
