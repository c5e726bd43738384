from collections.abc import Callable

import numpy as np

def slice_step(
    log_density: Callable[[float], float], x: float, left: float, right: float, generator: np.random.Generator
) -> float: ...
