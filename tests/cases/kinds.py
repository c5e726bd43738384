from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Enumerable:
    """A few rows and a family with fixed hyperparameters, whose exact posterior can be summed."""

    name: str
    data: Any
    family: Any
    # The log density of the rows with these indices as one cluster, written independently of dpfast.
    log_marginal: Callable[[np.ndarray], float]
    # The chain keeps imputed or unrounded values, so that its log_joint is not a sum of those densities.
    latent: bool = False

    @property
    def n_rows(self):
        return np.shape(self.data)[0]


@dataclass(frozen=True, eq=False)
class Generative:
    """A family with learned hyperparameters, for the joint-distribution test."""

    name: str
    data: Any  # to start from
    family: Any
    # New data, given `Chain.draw_parameters()`, the labels and a generator; written independently of dpfast.
    simulate: Callable[[dict, np.ndarray, np.random.Generator], Any]
    # Each hyperparameter's prior mean, by its name in `Posterior.hyperparameters`.
    prior_means: dict
    # What the chain sees of the simulated values, where it keeps the rest as latent ones.
    observe: Callable[[Any], Any] | None = None
    steps: int = 6000
