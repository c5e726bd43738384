import numpy as np
from numpy.typing import ArrayLike

from dpfast._core.family import Family

def pool(family: Family, clusters: np.ndarray, groups: ArrayLike, n_groups: int) -> np.ndarray: ...
def gather(family: Family, labels: ArrayLike, n_clusters: int, weights: np.ndarray | None = None) -> np.ndarray: ...

class Stack:
    n_mixtures: int
    most: int
    def __init__(
        self,
        table: np.ndarray,
        counts: np.ndarray,
        masses: np.ndarray,
        empty: np.ndarray,
        rest: np.ndarray,
        hypers: np.ndarray,
        is_drawn: bool = False,
    ) -> None: ...
    def log_each(self, family: Family) -> np.ndarray: ...
    def sums(
        self, family: Family, groups: np.ndarray | None = None, n_groups: int = 1
    ) -> tuple[np.ndarray, np.ndarray]: ...
