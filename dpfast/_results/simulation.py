"""New rows from the posterior predictive."""

from __future__ import annotations

import numpy as np

from dpfast._data.table import Name
from dpfast._results.mixtures import CHUNK_CELLS, EFFORT_NANOSECONDS, Mixtures
from dpfast.families._base import count_rows, take


def new_rows(mixtures: Mixtures, n: int, rng: np.random.Generator) -> dict[Name, np.ndarray]:
    """Give each row a snapshot's cluster, or a new one, then parameters from that cluster, then values."""
    mixtures.require_parameters("sample_predictive")
    model, weights = mixtures.model, np.append(mixtures.weights, mixtures.rest)
    clusters = rng.choice(len(weights), n, p=weights / weights.sum())
    # A draw of parameters for each row would be dear in many columns. So some rows of a cluster may share one.
    sharing = int(n * model.costs.update / EFFORT_NANOSECONDS) + 1
    order = np.argsort(clusters, kind="stable")
    ordered = clusters[order]
    is_first = (np.arange(n) - np.searchsorted(ordered, ordered)) % sharing == 0
    step = max(256, min(CHUNK_CELLS * sharing // mixtures.kernel().n_parameters, 8 * CHUNK_CELLS // len(model.kinds)))
    parts = []
    for start in range(0, n, step):
        first = is_first[start : start + step]
        first[0] = True
        drawn = mixtures.draw(ordered[start : start + step][first], rng)
        examples = take(mixtures.examples, rng.integers(count_rows(mixtures.examples), size=len(first)))
        parts.append(model.simulate(examples, drawn, first.cumsum() - 1, rng, fresh=True))
    shuffled = np.argsort(order)
    return {name: np.concatenate([part[name] for part in parts])[shuffled] for name in parts[0]}
