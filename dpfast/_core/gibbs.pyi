import numpy as np

from dpfast._core.state import Move

class GibbsSweep(Move):
    visits: int
    moves: int
    scored: float
    def __init__(self, chances: np.ndarray | None = None, large: int = 50) -> None: ...
    def learn(self, leaving: np.ndarray | None, rate: float, small_only: bool = False) -> None: ...
