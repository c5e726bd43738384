"""Every family under its default prior, on small and large data. A new family adds a line to FAMILIES."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import dpfast

CLUSTERS, COLUMNS = 10, 8
Maker = Callable[[np.ndarray, np.random.Generator], Any]


def normal(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(3 * centres)


def categories(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.clip(np.round(rng.normal(2 * centres, 0.5)), -2, 2)


def documents(centres: np.ndarray, rng: np.random.Generator) -> Any:
    """Forty words a row, out of two thousand."""
    words = rng.normal(1000 + 300 * centres.repeat(5, axis=1), 30).astype(int) % 2000
    return sparse.csr_array((np.ones(words.size), (np.arange(words.size) // 40, words.ravel())), (len(words), 2000))


def lines(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x = rng.normal(size=centres.shape)
    return np.column_stack([x, rng.normal(np.sum(x * centres, axis=1), 0.1)])


def mixed(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.hstack([normal(centres[:, :4], rng), categories(centres[:, 4:], rng)])


# The family, and its data given each row's standard normal cluster centre.
FAMILIES: dict[str, tuple[Any, Maker]] = {
    "gaussian": (dpfast.Gaussian(), normal),
    "diagonal": (dpfast.DiagonalGaussian(), normal),
    "location": (dpfast.GaussianLocation(), normal),
    "regression": (dpfast.Regression(-1), lines),
    "poisson-few": (dpfast.Poisson(), lambda centres, rng: rng.poisson(np.exp(centres))),
    "poisson-many": (dpfast.Poisson(), lambda centres, rng: rng.poisson(500 * np.exp(centres / 10))),
    "exponential": (dpfast.Exponential(), lambda centres, rng: rng.exponential(np.exp(3 * centres))),
    "bernoulli": (dpfast.Binomial(), lambda centres, rng: rng.normal(centres.repeat(4, axis=1)) > 0),
    "binomial": (dpfast.Binomial(50), lambda centres, rng: rng.binomial(50, 1 / (1 + np.exp(centres)))),
    "categorical": (dpfast.Categorical(), categories),
    "multinomial": (dpfast.Multinomial(), documents),
    "columns": (dpfast.Columns({range(4): dpfast.Gaussian(), range(4, 8): dpfast.Categorical()}), mixed),
}


class Families:
    params = (list(FAMILIES), [100, 100_000])
    param_names = ("family", "rows")
    timeout = 300

    def setup(self, name: str, rows: int) -> None:
        rng, (self.family, make) = np.random.default_rng(0), FAMILIES[name]
        labels = np.arange(rows) % CLUSTERS
        self.data = make(rng.normal(size=(CLUSTERS, COLUMNS))[labels], rng)
        self.chain = dpfast.Chain(self.data, self.family, moves=[dpfast.moves.Gibbs(lazy=False)], init=labels, rng=0)

    def time_plain_sweeps(self, name: str, rows: int) -> None:
        """A hundred thousand visits."""
        self.chain.step(100_000 // rows)

    def time_fit(self, name: str, rows: int) -> None:
        dpfast.sample(self.data, self.family, draws=100, chains=1, threads=1, progress=False, rng=0)

    def peakmem_fit(self, name: str, rows: int) -> None:
        self.time_fit(name, rows)
