from typing import Any

import numpy as np

from dpfast._core.gaussian import Gaussian
from dpfast._core.gaussian_prior import GaussianPrior

DF_RANGE: tuple[float, float]

class StudentT(Gaussian):
    def __init__(
        self,
        values: np.ndarray,
        hyper: Any,
        prior: GaussianPrior,
        widths: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        **reading: Any,
    ) -> None: ...
