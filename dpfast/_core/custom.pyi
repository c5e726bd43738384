from typing import Any

import numpy as np

from dpfast._core.family import Family

class Custom(Family):
    model: Any
    rows: np.ndarray
    parameter_columns: list[int]
    def __init__(self, model: Any, rows: np.ndarray, n_values: int, hyper: np.ndarray) -> None: ...
