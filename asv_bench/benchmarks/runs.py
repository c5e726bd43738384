"""Driving chains, embedding one, and reporting on and saving a run."""

import pickle
import tempfile
from pathlib import Path

import numpy as np

import dpfast
from dpfast._results.base import findings_of


def groups(rows: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, 2)) + 8 * rng.integers(3, size=(rows, 1))


class SmallData:
    """What `sample` adds to the chains' own work, and what a second thread saves."""

    def setup(self) -> None:
        self.data = groups(100)

    def time_chains_alone(self) -> None:
        for seed in range(4):
            chain = dpfast.Chain(self.data, rng=seed)
            chain.warm_up()
            chain.step(1000)

    def time_one_thread(self) -> None:
        dpfast.sample(self.data, threads=1, progress=False, rng=0)

    def time_two_threads(self) -> None:
        dpfast.sample(self.data, threads=2, progress=False, rng=0)


class Embedding:
    def setup(self) -> None:
        self.data = np.random.default_rng(0).normal(size=100)
        family = dpfast.Gaussian(mean=0, kappa=0.1, dof=4, scale=1, resolution=0)
        self.chain = dpfast.Chain(self.data, family, moves=[dpfast.moves.Gibbs()], rng=0)

    def time_set_data(self) -> None:
        self.chain.set_data(self.data)

    def time_step(self) -> None:
        self.chain.step()

    def time_draw_parameters(self) -> None:
        self.chain.draw_parameters()


class Reports:
    params = (100, 100_000)
    param_names = ("rows",)

    def setup(self, rows: int) -> None:
        self.posterior = dpfast.sample(groups(rows), draws=250, progress=False, rng=0)
        self.posterior.diagnostics()  # imports arviz-stats
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "run.npz")
        self.posterior.save(self.path)

    def teardown(self, rows: int) -> None:
        self.folder.cleanup()

    def time_convergence_check(self, rows: int) -> None:
        assert findings_of(dpfast.Posterior(self.posterior._run)).assessment

    def time_diagnostics(self, rows: int) -> None:
        self.posterior.diagnostics()

    def time_summary(self, rows: int) -> None:
        dpfast.Posterior(self.posterior._run).summary()  # afresh, so that the clustering is searched for

    def time_save(self, rows: int) -> None:
        self.posterior.save(self.path)

    def time_load(self, rows: int) -> None:
        dpfast.load(self.path)

    def time_pickle(self, rows: int) -> None:
        pickle.loads(pickle.dumps(self.posterior))
