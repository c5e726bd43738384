from typing import Any

import numpy as np

from dpfast._core.dirichlet import Dirichlet

class Binomial(Dirichlet):
    def __init__(self, values: np.ndarray, hyper: Any, trials: float) -> None: ...
