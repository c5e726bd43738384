"""Find the missing cells of encoded rows, whatever the family."""

from __future__ import annotations

import numpy as np

from dpfast.families._base import Model, Rows, map_rows


def is_missing(values: np.ndarray) -> np.ndarray:
    """Say which cells of a decoded column are NaN or None."""
    return (values != values) | np.equal(values, np.array(None)) if values.dtype == object else values != values


def incomplete_rows(model: Model, rows: Rows) -> np.ndarray:
    """Return the rows that have a missing cell. Sparse ones are taken as complete: decoding spells out every zero."""
    is_dense: list[bool] = []
    map_rows(lambda part: is_dense.append(isinstance(part, np.ndarray)), rows)
    if not all(is_dense):
        return np.empty(0, np.intp)
    return np.flatnonzero(np.any([is_missing(values) for values in model.decode(rows).values()], axis=0))
