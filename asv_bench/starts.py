"""Do the default start, "one" and "singletons" reach the same clustering, on problems drawn at random?

Usage: python asv_bench/starts.py [--first 1000] [--count 40]

n runs from 100 to 100,000, d from 1 to 64 and the clusters from 1 to 100, of equal or very unequal sizes, with at
least max(15, 1.5 d) rows a cluster on average. Two clusterings count as the same at an adjusted Rand index of 0.95.
"""

import argparse
import itertools

import numpy as np
from benchmarks.workloads import simulate
from sklearn.metrics import adjusted_rand_score

import dpfast


def problem(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    while True:
        n, d, clusters = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in [(100, 1e5), (1, 64), (1, 100)])
        if n / clusters >= max(15, 1.5 * d) and clusters <= 15 * d * d:
            break
    spread = rng.uniform(1, 2.5) * 6 * clusters ** (1 / d) / np.sqrt(2 * d)  # neighbours lie 6 to 15 deviations apart
    return simulate(n, d, clusters, spread, seed, evenness=rng.choice([0.7, 10]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=1000, help="the first problem's seed")
    parser.add_argument("--count", type=int, default=40)
    options = parser.parse_args()
    same = 0
    for seed in range(options.first, options.first + options.count):
        data, truth = problem(seed)
        starts = [None, "one", "singletons"][: 3 if len(data) <= 5000 else 2]
        fits = [dpfast.sample(data, init=init, chains=1, rng=[seed, at]) for at, init in enumerate(starts)]
        found = [fit.clustering().labels for fit in fits]
        least = min(adjusted_rand_score(*pair) for pair in itertools.combinations(found, 2))
        same += least >= 0.95
        print(
            f"{len(data):7,} x {data.shape[1]:2}, {truth.max() + 1:3} clusters: "
            f"found {[int(labels.max()) + 1 for labels in found]}, "
            f"agreeing at {least:.3f}, and with the truth at {adjusted_rand_score(truth, found[0]):.3f}",
            flush=True,
        )
    print(f"the same in {same} of {options.count}")


if __name__ == "__main__":
    main()
