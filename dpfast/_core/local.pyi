import numpy as np

from dpfast._core.gibbs import GibbsSweep
from dpfast._core.regions import Regions
from dpfast._core.state import Move

class LocalGibbs(Move):
    sweep: GibbsSweep
    def __init__(self, regions: Regions, chances: np.ndarray, share: float = 1) -> None: ...
