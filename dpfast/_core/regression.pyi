from typing import Any

import numpy as np

from dpfast._core.covariates import Covariates
from dpfast._core.family import DenseFamily

class Regression(DenseFamily):
    def __init__(
        self,
        values: np.ndarray,
        hyper: np.ndarray,
        dof: float,
        covariates: Covariates,
        widths: np.ndarray | None = None,
        kappa: tuple[Any, ...] | None = None,
        scale: tuple[Any, ...] | None = None,
        floor: float = 0,
        **reading: Any,
    ) -> None: ...
