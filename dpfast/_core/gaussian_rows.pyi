import numpy as np

def complete(
    rows: np.ndarray,
    parameters: np.ndarray,
    labels: np.ndarray,
    generator: np.random.Generator,
    df: np.ndarray | None = None,
) -> None: ...
def covariances(parameters: np.ndarray, d: int) -> np.ndarray: ...
