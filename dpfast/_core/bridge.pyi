import numpy as np

from dpfast._core.family import Family
from dpfast._core.state import Move, State

def step_prior(family: Family, generator: np.random.Generator, steps: int = 1) -> None: ...

class Bridge(Move):
    def __init__(self, seated: State, low: int, follows: bool, by_cluster: bool, record: np.ndarray) -> None: ...
