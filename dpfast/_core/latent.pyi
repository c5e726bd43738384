import numpy as np

from dpfast._core.state import Move

class Hyperparameters(Move): ...

class Rounding(Move):
    def __init__(self, spacing: int = 1) -> None: ...

class Imputation(Move):
    def __init__(self, rows: np.ndarray, spacing: int = 1) -> None: ...
