"""New rows from the posterior predictive."""

from __future__ import annotations

import numpy as np

from dpfast._data.table import Name
from dpfast._results.mixtures import CHUNK_CELLS, EFFORT_NANOSECONDS, Mixtures
from dpfast.families._base import count_rows, take

MOST_CELLS_AT_ONCE = 8 * CHUNK_CELLS  # 32 MB
FEWEST_ROWS_AT_ONCE = 256  # fewer would spend their time in Python


def new_rows(mixtures: Mixtures, n: int, rng: np.random.Generator) -> dict[Name, np.ndarray]:
    """Give each row a snapshot's cluster, or a new one, and draw it from that."""
    mixtures.require_parameters("sample_predictive")
    weights = np.append(mixtures.weights, mixtures.rest)
    return rows_from(mixtures, rng.choice(len(weights), n, p=weights / weights.sum()), rng)


def rows_from(mixtures: Mixtures, clusters: np.ndarray, rng: np.random.Generator) -> dict[Name, np.ndarray]:
    """Draw parameters, and then a row, from each of these entries of `mixtures.clusters`."""
    model, n = mixtures.model, len(clusters)
    # A draw of parameters for each row would be dear in many columns. So some rows of a cluster may share one.
    sharing = int(n * model.costs.update / EFFORT_NANOSECONDS) + 1
    order = np.argsort(clusters, kind="stable")
    ordered = clusters[order]
    is_first = (np.arange(n) - np.searchsorted(ordered, ordered)) % sharing == 0
    step = min(CHUNK_CELLS * sharing // mixtures.kernel().n_parameters, MOST_CELLS_AT_ONCE // len(model.kinds))
    step = max(step, FEWEST_ROWS_AT_ONCE)
    parts = []
    for start in range(0, n, step):
        first = is_first[start : start + step]
        first[0] = True
        drawn = mixtures.draw(ordered[start : start + step][first], rng)
        examples = take(mixtures.examples, rng.integers(count_rows(mixtures.examples), size=len(first)))
        parts.append(model.simulate(examples, drawn, first.cumsum() - 1, rng, fresh=True))
    shuffled = np.argsort(order)
    return {name: np.concatenate([part[name] for part in parts])[shuffled] for name in parts[0]}
