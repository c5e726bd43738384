import numpy as np

class Covariates:
    def __init__(self, mean: np.ndarray, precision: np.ndarray) -> None: ...
