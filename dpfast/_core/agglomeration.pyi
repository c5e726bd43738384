import numpy as np

def separation(gap: float) -> float: ...

class Agglomeration:
    def run(self) -> tuple[np.ndarray, np.ndarray]: ...

class AverageLinkage(Agglomeration):
    def __init__(self, separations: np.ndarray, masses: np.ndarray) -> None: ...

class WardLinkage(AverageLinkage): ...

class BorderLinkage(Agglomeration):
    def __init__(
        self,
        log_scores: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        confusion: np.ndarray,
        dispute: np.ndarray,
    ) -> None: ...

def levels_of_pairs(pairs: np.ndarray, levels: np.ndarray, diagonal: float) -> np.ndarray: ...
