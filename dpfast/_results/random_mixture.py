"""One draw of the random mixture, as users see it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._results import curves, modes, simulation
from dpfast._results.drawn import Drawn, draw_mixtures, shuffled_snapshots
from dpfast._results.given import Given, read_given
from dpfast._results.interval import read_only
from dpfast._results.mixtures import MAX_CELLS, Mixtures

MAX_COUNT = 100_000  # of draws: far more than the snapshots behind them


class RandomMixture:
    """One draw from the posterior of the whole mixture, with the components that hold no row as yet.

    The infinitely many lightest of those are merged into a few. Its methods take the arguments of a result's own,
    and return plain arrays.

    Attributes
    ----------
    weights : ndarray
        Of the components. They sum to 1.
    n_occupied : int
        So many of the components, which come first, hold rows of the data.
    """

    def __init__(self, mixtures: Mixtures, drawn: Drawn) -> None:
        self._mixtures, self._drawn = mixtures, drawn
        self.weights, self.n_occupied = read_only(drawn.weights), int(mixtures.counts[drawn.snapshots[0]])

    @cached_property
    def parameters(self) -> dict[str, np.ndarray]:
        """Each component's parameters, by name, with the component on the first axis."""
        return self._mixtures.model.parameters(self._drawn.atoms.copy())

    def density(self, x: Any, columns: Any = None, given: Any = None) -> np.ndarray:
        """Return the density at each row of `x`."""
        return self._values(curves.density(self._mixtures, x, columns, self._given(given), narrow=False))

    def cdf(self, x: Any, column: Any = None, given: Any = None) -> np.ndarray:
        """Return the probability that `column` is at most `x`."""
        return self._values(curves.cdf(self._mixtures, x, column, self._given(given), narrow=False))

    def quantile(self, q: Any, column: Any = None, given: Any = None) -> np.ndarray:
        """Return the least value at which the CDF of `column` reaches `q`."""
        return self._values(curves.quantile(self._mixtures, q, column, self._given(given), narrow=False))

    def mean(self, column: Any = None, given: Any = None) -> np.ndarray:
        """Return the mean of `column`, for each given row."""
        return self._values(curves.mean(self._mixtures, column, self._given(given), narrow=False))

    def modes(self, column: Any = None, given: Any = None, *, least_mass: float = modes.LEAST_MASS) -> np.ndarray:
        """Return the places of the peaks of one column's density, in ascending order. See `Posterior.n_modes`."""
        least_mass = modes.checked_least_mass(least_mass)
        question = curves.column_question(self._mixtures, column, modes.one_row(self._given(given)), narrow=False)
        return modes.modes(*next(modes.each(question, self._drawn)), least_mass)

    def sample(self, n: int = 1, *, rng: Any = None) -> Any:
        """Draw `n` rows, in the data's kind of container. Covariates, trials and exposures are resampled."""
        mixtures, rng = self._mixtures, checks.generator(rng)
        n = checks.integer(n, "n", 1, MAX_CELLS // len(mixtures.schema.names))
        index = simulation.resampled(mixtures, n, "sample", rng)
        labels = rng.choice(len(self.weights), n, p=self.weights / self.weights.sum())
        columns = simulation.rows_like(mixtures.model, mixtures.examples, index, self._drawn.atoms, labels, rng)
        return mixtures.schema.build(columns)

    def _given(self, given: Any) -> Given:
        return read_given(given, self._mixtures.schema)

    def _values(self, curve: curves.Curve) -> np.ndarray:
        runs = curve.evaluate(self._drawn, np.arange(len(curve.rows)))
        return np.concatenate([values[:, 0] for _, values in runs]).reshape(curve.shape)

    def __repr__(self) -> str:
        unseen = self.weights[self.n_occupied :].sum()
        return f"<RandomMixture: {self.n_occupied:,} occupied, and a weight of {unseen:.2g} on unseen components>"


def random_mixtures(mixtures: Mixtures, count: Any, rng: Any) -> list[RandomMixture]:
    count, rng = checks.integer(count, "count", 1, MAX_COUNT), checks.generator(rng)
    mixtures.require_parameters("mixtures")
    drawn = draw_mixtures(mixtures, shuffled_snapshots(mixtures, count, rng), rng)
    return [RandomMixture(mixtures, one) for one in drawn.batches(1)]
