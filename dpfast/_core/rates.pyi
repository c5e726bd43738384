from typing import Any

import numpy as np

from dpfast._core.family import DenseFamily

class Poisson(DenseFamily):
    def __init__(self, values: np.ndarray, hyper: Any, exposure: float) -> None: ...

class Exponential(DenseFamily):
    def __init__(self, values: np.ndarray, hyper: Any, widths: np.ndarray | None = None, **reading: Any) -> None: ...
