import numpy as np

from dpfast._core.family import Family

def sweep(
    family: Family,
    names: np.ndarray,
    start: int,
    end: int,
    anchored: np.ndarray,
    parameters: np.ndarray,
    weights: np.ndarray,
    generator: np.random.Generator,
    chances: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]: ...
def absorb(family: Family, clusters: np.ndarray, changes: np.ndarray) -> None: ...
