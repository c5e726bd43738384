"""Table counts against their exact law, on each of the three ways in which they are drawn."""

import numpy as np
import pytest
from scipy import signal, stats

from dpfast._core import table_counts

DRAWS = 20_000


def exact_law(customers, concentration):
    """Multiply the customers' generating functions in pairs."""
    chances = concentration / (concentration + np.arange(customers))
    laws = np.column_stack([1 - chances, chances])
    while len(laws) > 1:
        if len(laws) % 2:
            laws = np.vstack([laws, np.eye(1, laws.shape[1])])
        laws = signal.fftconvolve(laws[::2], laws[1::2], axes=1)
    return laws[0]


def p_value(draws, law):
    """Kolmogorov's test, after spreading each draw evenly over its step of the distribution function."""
    draws = np.array(draws, int)
    return stats.kstest(np.cumsum(law)[draws] - law[draws] * np.random.default_rng(1).random(len(draws)), "uniform")[1]


@pytest.mark.parametrize(
    ("customers", "concentration"), [(1, 3), (7, 0.5), (250, 40), (50_000, 0.8), (4000, 300), (3000, 1e4), (5000, 1e8)]
)
def test_the_law(customers, concentration):
    draws = table_counts.sample(customers, concentration, DRAWS, np.random.default_rng(0))
    assert p_value(draws, exact_law(customers, concentration)) > 1e-4


def test_a_planted_error_is_caught():
    assert p_value(table_counts.sample(4000, 302, DRAWS, np.random.default_rng(0)), exact_law(4000, 300)) < 1e-4


def test_the_ends_of_the_range():
    rng = np.random.default_rng(0)
    assert table_counts.sample(0, 2, 1, rng) == [0]
    assert table_counts.sample(1e14, 0, 1, rng) == table_counts.sample(1e14, 1e-300, 1, rng) == [1]
    assert table_counts.sample(1e12, 1e8, 1, rng)[0] == pytest.approx(1e8 * np.log1p(1e4), rel=2e-4)
