from typing import Any

from numpy.typing import ArrayLike

from dpfast._core.family import Family

class Dirichlet(Family):
    def __init__(self, n_rows: int, sizes: ArrayLike, hyper: Any, weights: ArrayLike = 1.0) -> None: ...
