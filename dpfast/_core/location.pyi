from typing import Any

import numpy as np

from dpfast._core.independent import Independent

class Location(Independent):
    def __init__(
        self,
        values: np.ndarray,
        hyper: np.ndarray,
        widths: np.ndarray | None = None,
        mean: tuple[Any, ...] | None = None,
        variance: tuple[Any, ...] | None = None,
        mean_variance: tuple[Any, ...] | None = None,
        **reading: Any,
    ) -> None: ...
