from typing import Any

import numpy as np

from dpfast._core.independent import Independent

class Diagonal(Independent):
    def __init__(
        self,
        values: np.ndarray,
        hyper: np.ndarray,
        dof: float,
        widths: np.ndarray | None = None,
        kappa: tuple[float, float, float] | None = None,
        mean: tuple[Any, ...] | None = None,
        scale: tuple[Any, ...] | None = None,
        floor: float = 0,
        selects: bool = False,
        **reading: Any,
    ) -> None: ...
