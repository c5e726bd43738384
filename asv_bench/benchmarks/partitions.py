"""Summaries of label matrices."""

import numpy as np

from dpfast import partitions

# name: draws, rows, clusters, distance between neighbouring centres in standard deviations
CASES = {
    "small": (4000, 100, 4, 3.0),
    "medium": (1000, 10_000, 10, 3.0),
    "large-apart": (100, 100_000, 16, 8.0),
    "large-overlapping": (100, 100_000, 16, 3.0),
    "large-blurred": (100, 100_000, 16, 1.5),
    "many-clusters": (100, 100_000, 2000, 5.0),
    "million": (64, 1_000_000, 10, 4.0),
}


def simulate(n_draws: int, n: int, n_clusters: int, spacing: float, seed: int = 0) -> np.ndarray:
    """Return draws like those for Gaussians on a square grid, with short-lived clusters and switched labels."""
    rng = np.random.default_rng(seed)
    side = int(np.ceil(np.sqrt(n_clusters)))
    position = np.stack(np.divmod(rng.integers(n_clusters, size=n), side)).astype(np.float32)
    position += rng.standard_normal((2, n), np.float32) / spacing
    n_labels = side * side + 3
    draws = np.empty((n_draws, n), np.int8 if n_labels <= 128 else np.int16)
    for draw in draws:
        # Between two neighbours, a row's label follows a logistic curve.
        uniform = rng.random((2, n), np.float32).clip(1e-7, None)
        across, down = np.rint(position + np.log(uniform / (1 - uniform)) / spacing**2).clip(0, side - 1)
        labels = np.minimum(across * side + down, n_clusters - 1).astype(np.intp)
        for extra in range(rng.integers(4)):
            near = np.abs(position[0] - position[0, rng.integers(n)]) < 0.3
            labels[near & (labels == rng.integers(n_clusters)) & (rng.random(n) < rng.random() ** 2)] = -1 - extra
        draw[:] = rng.permutation(n_labels)[labels]
    return draws


class PointEstimate:
    params = (tuple(CASES), ("vi", "binder"))
    param_names = ("case", "loss")

    def setup(self, case: str, loss: str) -> None:
        self.draws = simulate(*CASES[case])

    def time_point_estimate(self, case: str, loss: str) -> None:
        partitions.point_estimate(self.draws, loss)

    def peakmem_point_estimate(self, case: str, loss: str) -> None:
        partitions.point_estimate(self.draws, loss)


class Singletons:
    def setup(self) -> None:
        self.draws = np.tile(np.arange(100_000, dtype=np.int32), (100, 1))

    def time_point_estimate(self) -> None:
        partitions.point_estimate(self.draws)

    def peakmem_point_estimate(self) -> None:
        partitions.point_estimate(self.draws)


class Uncertainty:
    def setup(self) -> None:
        self.draws = simulate(*CASES["medium"])

    def time_credible_ball(self) -> None:
        partitions.credible_ball(self.draws[0], self.draws)

    def peakmem_credible_ball(self) -> None:
        partitions.credible_ball(self.draws[0], self.draws)

    def time_similarity(self) -> None:
        partitions.similarity(self.draws, slice(1000))
