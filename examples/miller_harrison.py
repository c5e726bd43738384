"""Miller and Harrison's (2018) mixture of finite mixtures, whose prior is not conjugate, as a family in plain NumPy.

    python examples/miller_harrison.py [FILE]

FILE holds one number a line. Without it, the data are simulated.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import dpfast

Values = dict[str, Any]


@dataclass(frozen=True)
class IndependentNormal(dpfast.families.Custom):
    """mean ~ N(middle, width²), independently of precision ~ Gamma(2, rate); and rate ~ Gamma(0.2, 10 / width²)."""

    middle: float
    width: float

    def draw_prior(self, size: int, shared: Values, rng: np.random.Generator) -> Values:
        return {"mean": rng.normal(self.middle, self.width, size), "precision": rng.gamma(2, 1 / shared["rate"], size)}

    def log_likelihood(self, x: np.ndarray, parameters: Values) -> np.ndarray:
        mean, precision = parameters["mean"], parameters["precision"]
        return (np.log(precision / (2 * np.pi)) - precision * (x[:, np.newaxis] - mean) ** 2) / 2

    def update(self, x: np.ndarray, parameters: Values, shared: Values, rng: np.random.Generator) -> Values:
        certainty = len(x) * parameters["precision"] + self.width**-2
        center = (x.sum() * parameters["precision"] + self.middle * self.width**-2) / certainty
        mean = rng.normal(center, certainty**-0.5)
        return {
            "mean": mean,
            "precision": rng.gamma(2 + len(x) / 2, 1 / (shared["rate"] + (x - mean) @ (x - mean) / 2)),
        }

    def initial_shared(self) -> Values:
        return {"rate": self.width**2 / 50}

    def update_shared(self, parameters: Values, shared: Values, rng: np.random.Generator) -> Values:
        precisions = parameters["precision"]
        return {"rate": rng.gamma(0.2 + 2 * len(precisions), 1 / (10 / self.width**2 + precisions.sum()))}

    def draw_rows(self, parameters: Values, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(parameters["mean"], parameters["precision"] ** -0.5)


def fit(x: np.ndarray, **options: Any) -> dpfast.Posterior:
    """Sample the posterior, with 1 to 30 components equally likely beforehand."""
    family = IndependentNormal(middle=(x.min() + x.max()) / 2, width=np.ptp(x))
    return dpfast.sample(x, family, dpfast.MixtureOfFinite(stats.randint(1, 31), 1.0), **options)


if __name__ == "__main__":
    simulated = np.random.default_rng(0).normal(np.repeat([10, 21, 33], [10, 80, 10]), 1.5)
    posterior = fit(np.loadtxt(sys.argv[1]) if sys.argv[1:] else simulated, draws=2500, rng=0)
    print(posterior.summary())
