"""The families with switches, on three groups that all the columns show, or only a few."""

import numpy as np

import dpfast

FAMILIES = {"full": dpfast.Gaussian(), "diagonal": dpfast.DiagonalGaussian(), "categorical": dpfast.Categorical()}
GROUPS, COLUMNS = 3, 40


class Relevance:
    params = (list(FAMILIES), [200, 50_000], [4, COLUMNS])
    param_names = ("family", "rows", "informative")
    timeout = 300

    def setup(self, family: str, rows: int, informative: int) -> None:
        rng, labels = np.random.default_rng(0), np.arange(rows) % GROUPS
        centers = 5 * rng.permuted(np.tile(np.arange(GROUPS) - 1, (informative, 1)), axis=1).T
        values = rng.normal(size=(rows, COLUMNS))
        values[:, :informative] += centers[labels]
        self.data = values > 0 if family == "categorical" else values
        self.chain = dpfast.Chain(self.data, FAMILIES[family], init=labels, rng=0)
        self.chain.warm_up(20)

    def time_iterations(self, family: str, rows: int, informative: int) -> None:
        self.chain.step(20)

    def time_fit(self, family: str, rows: int, informative: int) -> None:
        dpfast.sample(self.data, FAMILIES[family], draws=100, chains=1, threads=1, progress=False, rng=0)
