from collections.abc import Callable

import numpy as np

from dpfast._core.family import Family
from dpfast._core.state import State

def reassign(
    state: State,
    first: int,
    n_offers: int,
    clusters: np.ndarray,
    scores: np.ndarray,
    more: Callable[[], tuple[np.ndarray, np.ndarray]],
    log_likelihoods: np.ndarray,
    collapsed: tuple[tuple[Family, int], ...],
) -> None: ...
