from typing import Any

import numpy as np
from numpy.typing import ArrayLike

class Family:
    n_rows: int
    width: int
    n_hyper: int
    n_parameters: int
    statistic_columns: np.ndarray
    incomplete_rows: np.ndarray
    is_conjugate: bool
    learns: bool
    has_rounding: bool
    learns_latent_prior: bool
    def __init__(
        self, n_rows: int, n_statistics: int, n_cached: int = 0, n_parameters: int = 0, hyper: Any = ()
    ) -> None: ...
    def reread(self, rows: object) -> bool: ...
    def check(self) -> None: ...
    def get_hyper(self) -> np.ndarray: ...
    def set_hyper(self, values: ArrayLike) -> None: ...

class DenseFamily(Family):
    d: int
    def __init__(
        self,
        values: np.ndarray,
        n_statistics: int,
        n_cached: int = 0,
        n_parameters: int = 0,
        hyper: Any = (),
        *,
        columns: Any = None,
        center: ArrayLike = 0.0,
        spread: ArrayLike = 1.0,
        latent: np.ndarray | None = None,
    ) -> None: ...
