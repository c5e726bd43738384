"""Conditional curves of 100 points, and the other answers that are built on draws of the random mixture."""

import numpy as np

import dpfast

from .answers import SIZES, rows

POINTS = np.linspace(-3, 3, 100)
ANSWERS = {
    "cdf": lambda fit, given: fit.cdf(POINTS, 0, given),
    "quantile": lambda fit, given: fit.quantile(np.linspace(0.05, 0.95, 100), 0, given),
    "density": lambda fit, given: fit.density(POINTS, columns=0, given=given),
    "n_modes": lambda fit, given: fit.n_modes(0),
    "mixtures": lambda fit, given: fit.mixtures(1000, rng=0),
    "row_parameters": lambda fit, given: fit.row_parameters("mean"),
    "replicate": lambda fit, given: fit.replicate(10, rng=0),
}


class Curves:
    params = (SIZES, tuple(ANSWERS))
    param_names = ("workload", "answer")
    number, repeat, warmup_time, timeout = 1, 3, 0, 300

    def setup_cache(self) -> None:
        for workload in SIZES:
            dpfast.sample(rows(workload), rng=0).save(f"curves-{workload}.npz")

    def setup(self, workload: str, answer: str) -> None:
        self.fit = dpfast.load(f"curves-{workload}.npz")
        self.given = {1: POINTS} if len(self.fit.family.kinds) > 1 else None

    def time_answer(self, workload: str, answer: str) -> None:
        ANSWERS[answer](self.fit, self.given)

    def peakmem_answer(self, workload: str, answer: str) -> None:
        ANSWERS[answer](self.fit, self.given)
