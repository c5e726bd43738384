from typing import Any

import numpy as np

from dpfast._core.family import Family
from dpfast.processes import Process

class State:
    family: Family
    latent: Any
    generator: np.random.Generator
    process: Process
    n_rows: int
    n_clusters: int
    alpha: float
    sigma: float
    stopping: bool
    def __init__(
        self,
        family: Family,
        process: Process,
        values: tuple[float, float],
        labels: np.ndarray,
        generator: np.random.Generator,
        statistics: np.ndarray | None = None,
    ) -> None: ...
    def update_process(self) -> None: ...
    def set_family(self, family: Family) -> None: ...
    def rebuild(self) -> None: ...
    def labels(self) -> np.ndarray: ...
    def write_labels(self, out: np.ndarray) -> None: ...
    def cluster_sizes(self) -> np.ndarray: ...
    def clusters(self) -> np.ndarray: ...
    def statistics(self) -> np.ndarray: ...
    def log_joint(self) -> float: ...

class Move:
    def __call__(self, state: State) -> None: ...
