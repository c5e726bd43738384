from typing import Any

import numpy as np

from dpfast._core.partition_prior import PartitionPrior

MAX_COUNTS: int

class StratifiedPrior(PartitionPrior):
    stratum_alpha: float
    def __init__(
        self,
        process: Any,
        values: tuple[float, float],
        strata: np.ndarray,
        stratum_alpha: float = 1,
        weights: np.ndarray | None = None,
    ) -> None: ...
