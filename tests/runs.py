"""Data and comparisons for the tests of running and saving."""

import numpy as np

import dpfast


def two_groups(n=60, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 2)) + 8 * (np.arange(n) % 2)[:, None]


def awkward(n=60):
    """Rounded and missing values, so that a chain has latent ones."""
    data = two_groups(n).round()
    data[5, 0] = np.nan
    return data


def quick(data, *model, **options):
    return dpfast.sample(data, *model, **{"draws": 19, "chains": 2, "warmup": 4, "rng": 1, **options})


def assert_same(first, second):
    for name in "n_clusters", "entropy", "alpha", "log_joint", "partitions":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)
    np.testing.assert_equal(dict(first.hyperparameters), dict(second.hyperparameters))
    for one, other in zip(first._run.records, second._run.records, strict=True):
        np.testing.assert_equal(one.snapshots, other.snapshots)
