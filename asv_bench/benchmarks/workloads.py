"""The data sets and the model that the benchmarks and baseline/compare.py share."""

from typing import Any, NamedTuple

import numpy as np

import dpfast

KAPPA, ALPHA = 0.05, 1.0


class Workload(NamedTuple):
    n: int
    d: int
    components: int
    spread: float
    window: int  # iterations over which an effective sample size is estimated
    sweep_target: float  # the least speed-up over textbook.c that compare.py accepts
    ess_target: float


WORKLOADS = {
    "small-1d": Workload(100, 1, 4, 5.0, window=20_000, sweep_target=2.5, ess_target=5),
    "overlap-1d": Workload(2_000, 1, 5, 4.0, window=10_000, sweep_target=3, ess_target=8),
    "overlap-2d": Workload(5_000, 2, 10, 7.0, window=5_000, sweep_target=5, ess_target=15),
    "apart-10d": Workload(10_000, 10, 10, 2.0, window=1_000, sweep_target=10, ess_target=100),
    "large-8d": Workload(100_000, 8, 20, 3.0, window=200, sweep_target=10, ess_target=100),
    "wide-32d": Workload(20_000, 32, 20, 0.8, window=100, sweep_target=6, ess_target=100),
}


def simulate(
    n: int, d: int, components: int, spread: float, seed: int, evenness: float = 10.0
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a Gaussian mixture with unequal weights and random full covariances."""
    rng = np.random.default_rng(seed)
    means = spread * rng.normal(size=(components, d))
    factors = rng.normal(size=(components, d, 2 * d + 2)) / np.sqrt(2 * d + 2)
    roots = np.linalg.cholesky(factors @ factors.transpose(0, 2, 1))
    labels = rng.choice(components, n, p=rng.dirichlet(np.full(components, evenness)))
    data = rng.normal(size=(n, d))
    for k in range(components):
        data[labels == k] = means[k] + data[labels == k] @ roots[k].T
    return data, np.unique(labels, return_inverse=True)[1]


def same_model(data: np.ndarray) -> tuple[Any, Any]:
    d = data.shape[1]
    family = dpfast.Gaussian(mean=data.mean(0), kappa=KAPPA, dof=d + 2, scale=np.eye(d))
    return family, dpfast.DirichletProcess(alpha=ALPHA)


def start_chain(data: np.ndarray, labels: np.ndarray, seed: int, plain: bool) -> Any:
    moves = [dpfast.moves.Gibbs(lazy=False)] if plain else None
    return dpfast.Chain(data, *same_model(data), moves=moves, init=labels, rng=seed)


def best_possible(data: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the adjusted Rand index of the likeliest labels, and of drawn ones, under the true groups' moments."""
    from scipy import stats
    from sklearn.metrics import adjusted_rand_score

    groups = [data[labels == k] for k in range(labels.max() + 1)]
    data, labels = data[:100_000], labels[:100_000]
    scores = np.array([np.log(len(x)) + stats.multivariate_normal(x.mean(0), np.cov(x.T)).logpdf(data) for x in groups])
    noise = np.random.default_rng(0).gumbel(size=scores.shape)
    return adjusted_rand_score(labels, scores.argmax(0)), adjusted_rand_score(labels, (scores + noise).argmax(0))
