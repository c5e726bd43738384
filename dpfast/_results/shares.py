"""Each stratum's share of each group."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dpfast._data.column import Level
from dpfast._results.interval import Interval, ends, fewest_draws, read_only
from dpfast._results.matching import Matching
from dpfast._results.mixtures import MAX_CELLS, spread
from dpfast._results.population import StratifiedPopulation
from dpfast.random._cluster_weights import draw_weights

MOST_DRAWS = 4000  # the ends of an interval are then within about 2% of its half-width
EFFORT_VALUES = 2**22  # drawn in all, unless an interval needs more: a few tenths of a second


@dataclass(frozen=True, eq=False)
class Shares(Interval):
    """The share of each stratum's population that is in each group. It acts as the array of the means.

    Attributes
    ----------
    mean, lower, upper : ndarray of shape (strata, groups)
        Each row of `mean` sums to 1.
    strata : tuple
        Their labels, in sorted order.
    draws : ndarray of shape (draws, strata, groups)
        Joint draws of all the shares, for contrasts between strata or groups.
    """

    strata: tuple[Level, ...]
    draws: np.ndarray = field(repr=False)

    def to_frame(self) -> Any:
        """Return a pandas data frame with a row for each stratum and group."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.strata, range(self.mean.shape[1])], names=["stratum", "group"])
        return pd.DataFrame({name: getattr(self, name).ravel() for name in ("mean", "lower", "upper")}, index)


def draw_shares(population: StratifiedPopulation, matching: Matching, level: float) -> Shares:
    shape = len(population.strata.labels), matching.n_clusters
    count = max(fewest_draws(level), min(MOST_DRAWS, EFFORT_VALUES // (shape[0] * shape[1])))
    if count * shape[0] * shape[1] > MAX_CELLS:
        raise ValueError(
            f"the shares of {shape[0]:,} strata in {shape[1]:,} groups need {count:,} draws at this level, "
            f"which would take {8e-9 * count * shape[0] * shape[1]:,.1f} GB: ask for fewer groups, or a lower level"
        )
    rng, chosen = np.random.default_rng(0), spread(len(population.sampled), count)
    mean, draws = np.zeros(shape), np.empty((count, *shape))
    for snapshot, first, times in zip(*np.unique(chosen, return_index=True, return_counts=True), strict=True):
        shapes = population.share_shapes(snapshot, matching.owners, matching.n_clusters)
        mean += times / count * shapes / shapes.sum(axis=1, keepdims=True)
        draws[first : first + times] = draw_weights(np.broadcast_to(shapes, (times, *shape)), 0.0, 0.0, rng)[..., :-1]
    lower, upper = ends(np.moveaxis(draws, 0, -1), level)
    return Shares(mean, lower, upper, population.strata.labels, read_only(draws))
