"""Variational inference, the evidence and expectation propagation, on one thread."""

import dpfast

from .workloads import same_model, simulate

ROWS, HELD_OUT = 100_000, 20_000
MIXTURES = {  # columns, components, spread of their means
    "2d": (2, 10, 7.0),
    "8d": (8, 20, 3.0),
    "32d": (32, 20, 0.8),
    "crowded-2d": (2, 20, 4.0),
    "crowded-8d": (8, 20, 1.0),
}


class Variational:
    params = tuple(MIXTURES)
    param_names = ("mixture",)

    def setup(self, mixture: str) -> None:
        rows = simulate(ROWS + HELD_OUT, *MIXTURES[mixture], seed=0)[0]
        self.data, self.held_out = rows[:ROWS], rows[ROWS:]

    def time_fit(self, mixture: str) -> None:
        dpfast.variational(self.data, threads=1, progress=False, rng=0)

    def track_held_out_log_density(self, mixture: str) -> float:
        return float(dpfast.variational(self.data, progress=False, rng=0).log_density(self.held_out).mean())


class Evidence:
    params = (100, 1000, 10_000)
    param_names = ("rows",)

    def setup(self, rows: int) -> None:
        self.data = simulate(rows, 2, 5, 5.0, seed=0)[0]

    def time_log_evidence(self, rows: int) -> None:
        dpfast.log_evidence(self.data, *same_model(self.data), threads=1, rng=0)

    def track_error(self, rows: int) -> float:
        return dpfast.log_evidence(self.data, *same_model(self.data), rng=0).error


class ExpectationPropagation:
    def setup(self) -> None:
        self.data = simulate(300, 2, 5, 5.0, seed=0)[0]

    def time_fit(self) -> None:
        dpfast.expectation_propagation(self.data, dpfast.GaussianLocation(variance=1, mean=0, mean_variance=25))
