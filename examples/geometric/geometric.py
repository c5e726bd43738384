"""A family of your own: mixtures of geometric distributions. docs/extending.md explains it.

Usage: python setup.py build_ext --inplace && python geometric.py
"""

from dataclasses import dataclass

import geometric_kernel
import numpy as np

import dpfast
from dpfast.priors import Gamma


@dataclass(frozen=True)
class Geometric(dpfast.families.CompiledFamily):
    compiled = geometric_kernel.Complete
    kind = "count"

    a: float | Gamma = 1.0
    b: float | Gamma = 1.0

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return {"probability": np.exp(drawn[:, 0])}

    def random(self, drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.geometric(np.exp(drawn[:, 0])) - 1


if __name__ == "__main__":
    failures = np.random.default_rng(0).geometric(np.repeat([0.5, 0.002], 100)) - 1
    print(dpfast.sample(failures, Geometric(a=Gamma(1, 1, upper=1)), rng=0).summary())
