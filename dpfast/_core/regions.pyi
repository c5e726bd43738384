import numpy as np

class Regions:
    def __init__(self, region_of: np.ndarray) -> None: ...
