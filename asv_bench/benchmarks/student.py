"""StudentT on heavy-tailed groups: its sweeps, a whole fit, and densities, which integrate each row's weight out."""

import numpy as np

import dpfast

CLUSTERS, DF = 10, 4


class StudentT:
    params = ([100, 100_000], [2, 16])
    param_names = ("rows", "columns")
    timeout = 300

    def setup(self, rows: int, columns: int) -> None:
        rng, labels = np.random.default_rng(0), np.arange(rows) % CLUSTERS
        noise = rng.normal(size=(rows, columns)) * np.sqrt(DF / rng.chisquare(DF, (rows, 1)))
        self.data = 10 * rng.normal(size=(CLUSTERS, columns))[labels] + noise
        moves = [dpfast.moves.Gibbs(lazy=False)]
        self.chain = dpfast.Chain(self.data, dpfast.StudentT(), moves=moves, init=labels, rng=0)
        self.posterior = self._fit(self.data[:1000])

    def time_plain_sweeps(self, rows: int, columns: int) -> None:
        """A hundred thousand visits, each with a new weight."""
        self.chain.step(100_000 // rows)

    def time_fit(self, rows: int, columns: int) -> None:
        self._fit(self.data)

    def time_log_density(self, rows: int, columns: int) -> None:
        self.posterior.log_density(self.data[:1000])

    def _fit(self, data: np.ndarray) -> dpfast.Posterior:
        return dpfast.sample(data, dpfast.StudentT(), draws=100, chains=1, threads=1, progress=False, rng=0)
