from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpfast._core.dispersed import Dispersed

class NegativeBinomial(Dispersed):
    def __init__(
        self, counts: np.ndarray, ratios: ArrayLike, typical: float, hyper: Any, latent: np.ndarray | None = None
    ) -> None: ...
