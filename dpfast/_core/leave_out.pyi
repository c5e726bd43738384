import numpy as np

from dpfast._core.family import Family

class Urn:
    def __init__(self, clusters: np.ndarray, sizes: np.ndarray, sigma: float, opening: float, alone: float) -> None: ...
    def in_place(self, family: Family, labels: np.ndarray) -> np.ndarray: ...
    def by_removal(
        self, family: Family, index: np.ndarray, labels: np.ndarray, probe: Family, points: int
    ) -> np.ndarray: ...
