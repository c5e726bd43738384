"""The predictive distribution of a regression's response."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._core.quantiles import lower_quantiles
from dpfast._results.interval import Interval
from dpfast._results.mixtures import CHUNK_CELLS, Mixtures
from dpfast.families._base import take

QUANTILE_NANOSECONDS = 400  # for each row and atom
FEWEST_DRAWS, MOST_DRAWS = 8, 2000  # of the parameters: few serve on many rows, where noise dwarfs their spread
ARRAYS = 4  # of rows by atoms, held at once


def predict_response(mixtures: Mixtures, x: Any, level: float) -> Interval:
    model, schema = mixtures.model, mixtures.schema
    response = model.response
    if response is None:
        raise TypeError(f"predict_response needs a family with one dpfast.Regression, and this is: {model.description}")
    table = schema.match(x, optional=[response])
    if others := [name for name in schema.names if name != response]:
        table = schema.match(table.select(others), optional=[response])  # a response that is there plays no part
    rows, count = model.encode(table), mixtures.affordable(QUANTILE_NANOSECONDS, FEWEST_DRAWS, MOST_DRAWS)
    atoms, weights = mixtures.atoms(count, np.random.default_rng(0))
    is_informed = any(kind != "given" for name, kind in model.kinds.items() if name != response)
    result, step, tail = np.empty((3, table.n_rows)), max(1, CHUNK_CELLS // (ARRAYS * len(atoms))), (1 - level) / 2
    for start in range(0, table.n_rows, step):
        part = take(rows, slice(start, start + step))
        means, deviations = model.response_moments(part, atoms)
        chances = mixtures.reweighted(part, atoms, weights) if is_informed else np.broadcast_to(weights, means.shape)
        result[:, start : start + step] = (
            np.einsum("ik,ik->i", chances, means),
            lower_quantiles(chances, means, deviations, tail),
            -lower_quantiles(chances, -means, deviations, tail),
        )
    return Interval(*result)
