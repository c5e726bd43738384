import numpy as np

from dpfast._core.partition_prior import PartitionPrior

class KnownClasses(PartitionPrior):
    def __init__(self, inner: PartitionPrior, classes: np.ndarray, n_classes: int) -> None: ...
