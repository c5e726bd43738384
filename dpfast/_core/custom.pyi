from collections.abc import Callable
from typing import Any

import numpy as np

from dpfast._core.family import Family
from dpfast._core.state import State

class Custom(Family):
    model: Any
    rows: np.ndarray
    def __init__(self, model: Any, rows: np.ndarray, n_values: int, hyper: np.ndarray) -> None: ...

def reassign(
    state: State,
    first: int,
    n_offers: int,
    clusters: np.ndarray,
    scores: np.ndarray,
    more: Callable[[], tuple[np.ndarray, np.ndarray]],
    log_likelihoods: np.ndarray,
) -> None: ...
