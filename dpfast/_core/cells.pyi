import numpy as np

from dpfast._core.family import Family

def redraw_rows(family: Family, parameters: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> None: ...
