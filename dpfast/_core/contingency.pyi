import numpy as np

class Blocks:
    def __init__(self, histories: np.ndarray, n_clusters: np.ndarray, step: np.ndarray) -> None: ...

class Tables:
    @property
    def work(self) -> int: ...

def tabulate(draws: Blocks, slots: np.ndarray, n_slots: int) -> Tables: ...
