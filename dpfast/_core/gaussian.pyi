from typing import Any

import numpy as np

from dpfast._core.family import DenseFamily
from dpfast._core.gaussian_prior import GaussianPrior

class Gaussian(DenseFamily):
    def __init__(
        self,
        values: np.ndarray,
        hyper: np.ndarray,
        prior: GaussianPrior,
        widths: np.ndarray | None = None,
        **reading: Any,
    ) -> None: ...
    def moments(self, parameters: np.ndarray, column: int, df: np.ndarray | None = None) -> np.ndarray: ...
