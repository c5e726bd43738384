"""Draws from the processes, their exact laws, and the steps that resample their hyperparameters."""

import numpy as np
from scipy import stats

from dpfast import random
from dpfast.processes import DirichletProcess, FiniteDirichlet, MixtureOfFinite, PitmanYor

PROCESSES = {
    "dirichlet": DirichletProcess(1),
    "pitman-yor": PitmanYor(1, 0.25),
    "finite": FiniteDirichlet(20, 1),
    "mixture-of-finite": MixtureOfFinite(),
}
LEARNED = {"dirichlet": DirichletProcess(), "pitman-yor": PitmanYor(), "finite": FiniteDirichlet(20)}


class MillionRows:
    params = tuple(PROCESSES)
    param_names = ("process",)

    def time_partition(self, process: str) -> None:
        random.partition(10**6, PROCESSES[process], rng=0)

    def peakmem_partition(self, process: str) -> None:
        random.partition(10**6, PROCESSES[process], rng=0)

    def time_urn(self, process: str) -> None:
        random.urn(10**6, stats.norm(), PROCESSES[process], rng=0)

    def time_n_clusters_pmf(self, process: str) -> None:
        random.n_clusters_pmf(10**6, PROCESSES[process])

    def time_alpha_for(self, process: str) -> None:
        random.alpha_for(50 if process == "pitman-yor" else 5, 10**6, PROCESSES[process])


class Weights:
    def time_dirichlet(self) -> None:
        random.dirichlet(np.full(100, 1e-4), size=10**4, rng=0)

    def time_stick_breaking(self) -> None:
        random.stick_breaking(5e4, rng=0)

    def time_measure_sample(self) -> None:
        random.measure(stats.norm(), 50, rng=0).sample(10**6, rng=0)


class Update:
    params = tuple(LEARNED)
    param_names = ("process",)

    def setup(self, process: str) -> None:
        self.arguments = LEARNED[process].initial(), np.array([500, 300, 190, 7, 2, 1]), 1000, np.random.default_rng(0)

    def time_update(self, process: str) -> None:
        LEARNED[process].update(*self.arguments)
