from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpfast._core.dispersed import Dispersed

class Compound(Dispersed): ...

class DirichletMultinomial(Compound):
    def __init__(
        self,
        matrix: Any,
        hyper: Any,
        weights: ArrayLike = 1.0,
        tables: np.ndarray | None = None,
        row_terms: np.ndarray | None = None,
    ) -> None: ...

class BetaBinomial(Compound):
    def __init__(
        self, successes: np.ndarray, trials: ArrayLike, hyper: Any, latent: np.ndarray | None = None
    ) -> None: ...
