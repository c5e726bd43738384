from typing import Any

class GaussianPrior:
    d: int
    learns: bool
    def __init__(
        self,
        d: int,
        kappa: Any = None,
        mean: Any = None,
        wishart: Any = None,
        multiple: Any = None,
        dof: Any = None,
        floor: float = 0,
        least_variances: Any = None,
    ) -> None: ...
