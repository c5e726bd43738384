"""Compare `log_evidence`'s stated error with its spread over seeds, at 1,000 rows under the default model.

python asv_bench/evidence_error.py [SEEDS] [CASE ...]
"""

import sys
import warnings

import numpy as np
from benchmarks.workloads import simulate

import dpfast


def cases() -> dict[str, np.ndarray]:
    plane = simulate(1000, 2, 4, 4.0, seed=0)[0]
    holes = np.random.default_rng(0).random(plane.shape) < 0.1
    return {
        "overlap-1d": simulate(1000, 1, 5, 4.0, seed=0)[0],
        "overlap-2d": simulate(1000, 2, 10, 7.0, seed=0)[0],
        "apart-10d": simulate(1000, 10, 6, 2.0, seed=0)[0],
        "rounded-and-missing-2d": np.where(holes, np.nan, np.round(plane)),
    }


def main(seeds: str = "12", *names: str) -> None:
    warnings.filterwarnings("ignore", "the prior came from the data")
    for name in names or cases():
        estimates = [dpfast.log_evidence(cases()[name], threads=1, rng=seed) for seed in range(int(seeds))]
        values, errors = np.array([(estimate.value, estimate.error) for estimate in estimates]).T
        gap = np.mean([np.diff(estimate.passes.mean(axis=1)) for estimate in estimates])
        within = np.count_nonzero(np.abs(values - values.mean()) < 2 * errors)
        print(
            f"{name}: mean {values.mean():.2f}, spread {values.std(ddof=1):.2f}, stated error {errors.mean():.2f}, "
            f"falling less rising {gap:.2f}, {within} of {seeds} within two errors of the mean",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
