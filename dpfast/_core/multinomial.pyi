from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpfast._core.dirichlet import Dirichlet

class Multinomial(Dirichlet):
    def __init__(self, matrix: Any, hyper: Any, weights: ArrayLike = 1.0, latent: np.ndarray | None = None) -> None: ...
