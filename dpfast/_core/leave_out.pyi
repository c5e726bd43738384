import numpy as np

from dpfast._core.family import Family
from dpfast._core.partition_prior import PartitionPrior

class Urn:
    def __init__(self, clusters: np.ndarray, sizes: np.ndarray, prior: PartitionPrior) -> None: ...
    def in_place(self, family: Family, labels: np.ndarray) -> np.ndarray: ...
    def by_removal(
        self, family: Family, labels: np.ndarray, rows: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray: ...
