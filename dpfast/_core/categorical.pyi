from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpfast._core.dirichlet import Dirichlet

class Categorical(Dirichlet):
    def __init__(
        self, values: np.ndarray, sizes: ArrayLike, hyper: Any, weights: ArrayLike = 1.0, selects: bool = False
    ) -> None: ...
