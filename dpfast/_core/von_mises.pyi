import numpy as np

from dpfast._core.family import Family
from dpfast.priors import Gamma

class VonMises(Family):
    def __init__(self, radians: np.ndarray, dispersion: float | Gamma, least_dispersion: float) -> None: ...
