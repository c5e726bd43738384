"""The Chinese restaurant and the Blackwell-MacQueen urn."""

import math
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._core.restaurant import seat
from dpfast.processes import Process
from dpfast.random._arguments import MOST_VALUES, as_process, as_shape, check_base, draw_atoms, draw_restaurants


def partition(n: int, process: Process | float | None = None, *, size: Any = None, rng: Any = None) -> np.ndarray:
    """Draw a partition of `n` rows from the Chinese restaurant, in time linear in `n`.

    Parameters
    ----------
    n : int
        The number of rows. One call draws at most 2e8 labels.
    process : Process or float, default DirichletProcess()
        Hyperparameters that have a prior are drawn afresh for each partition.
    size : int or tuple of int, optional
        How many independent partitions to draw.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    ndarray of shape (*size, n)
        Labels 0, 1, ... in order of first appearance.
    """
    n = checks.integer(n, "n", 0, MOST_VALUES)
    process, shape, rng = as_process(process), as_shape(size, n), checks.generator(rng)
    count = math.prod(shape)
    return seat(rng.random((count, n)), *draw_restaurants(process, count, rng)).reshape(*shape, n)


def urn(n: int, base: Any, process: Process | float | None = None, *, size: Any = None, rng: Any = None) -> np.ndarray:
    """Draw `n` values from the Blackwell-MacQueen urn: each repeats an earlier one or is new from `base`.

    They are distributed as a sample from one draw of `measure`, with no truncation.

    Parameters
    ----------
    n, process, size, rng
        As for `partition`.
    base : SciPy distribution
        Univariate or multivariate.

    Returns
    -------
    ndarray of shape (*size, n, ...)
    """
    check_base(base)
    rng = checks.generator(rng)
    labels = partition(n, process, size=size, rng=rng)
    counts = labels.max(axis=-1, keepdims=True, initial=-1) + 1
    firsts = counts.cumsum().reshape(counts.shape) - counts
    return draw_atoms(base, int(counts.sum()), rng)[labels + firsts]
