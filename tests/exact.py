"""Tools for comparing samplers with exact answers."""

from functools import cache

import numpy as np


@cache
def all_partitions(n):
    """Every partition of n rows, as a read-only (Bell(n), n) array of labels in order of first appearance."""
    rows = [[0]]
    for _ in range(n - 1):
        rows = [[*row, label] for row in rows for label in range(max(row) + 2)]
    partitions = np.array(rows)
    partitions.flags.writeable = False
    return partitions


def z_score(draws, expected, batches=50):
    """(mean - expected) / standard error along the first axis, by batch means, for an autocorrelated trace.

    A constant trace scores 0 if it equals `expected`, and infinity if not.
    """
    draws = np.asarray(draws, dtype=float)
    length = len(draws) // batches
    means = draws[len(draws) - batches * length :].reshape(batches, length, *draws.shape[1:]).mean(axis=1)
    difference = means.mean(axis=0) - expected
    with np.errstate(divide="ignore", invalid="ignore"):
        z = difference / (means.std(axis=0, ddof=1) / np.sqrt(batches))
    return np.where(np.abs(difference) <= 1e-12 * np.abs(expected), 0.0, z)[()]
