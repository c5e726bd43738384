"""Time to the answer: dpfast beside scikit-learn, pylace and the C baseline, on one thread each.

Usage: python asv_bench/peers.py [CASE ...] [--seed 0] [--plot FILE]    (needs scikit-learn, pylace and a C compiler)

Each cell is CPU seconds and the adjusted Rand index against the true labels; the fits that have a density also
give its mean log on held-out rows. dpfast and scikit-learn run to their own end. The other two samplers have no
end of their own: they stop when one draw is within 0.02 of a draw from the true model, or after --patience seconds.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from baseline.compare import run_baseline, timed
from benchmarks.workloads import best_possible, simulate
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import dpfast

CASES = {
    "200x2": (200, 2, 3, 5.0),
    "2000x1": (2_000, 1, 3, 8.0),
    "1e4x10": (10_000, 10, 10, 2.0),
    "1e5x2": (100_000, 2, 10, 7.0),
    "1e5x8": (100_000, 8, 20, 3.0),
    "1e5x32": (100_000, 32, 20, 0.8),
}
HELD_OUT = 5000


class Result(NamedTuple):
    seconds: float
    agreement: float
    density: float | None = None
    finished: bool = True

    def __str__(self) -> str:
        density = "" if self.density is None else f", {self.density:.3f}"
        return f"{'' if self.finished else 'over '}{self.seconds:.3g} s ({self.agreement:.3f}{density})"


def until_good(step: Callable[[int], np.ndarray], truth: np.ndarray, target: float, patience: float) -> Result:
    spent, agreement, done = 0.0, 0.0, 0
    while agreement < target and spent < patience:
        count = 1 + done // 4
        seconds, labels = timed(partial(step, count))
        spent, agreement, done = spent + seconds, adjusted_rand_score(truth, labels), done + count
    return Result(spent, agreement, finished=agreement >= target)


def baseline_steps(data: np.ndarray) -> Callable[[int], np.ndarray]:
    labels, rng = np.zeros(len(data), np.int32), np.random.default_rng(0)

    def step(count: int) -> np.ndarray:
        run_baseline(data, labels, count, int(rng.integers(2**62)), out=labels)
        labels[:] = np.unique(labels, return_inverse=True)[1]
        return labels

    return step


def lace_steps(data: np.ndarray) -> Callable[[int], np.ndarray]:
    import lace

    steps, rows = lace.StateTransition, lace.RowKernel
    transitions = [steps.row_assignment(rows.slice()), steps.row_assignment(rows.sams())]
    transitions += [steps.component_parameters(), steps.feature_priors(), steps.view_prior_process_params()]
    frame = pd.DataFrame(data).add_prefix("x").rename_axis("id")
    engine = lace.Engine.from_df(frame, n_states=1, rng_seed=0, flat_columns=True)

    def step(count: int) -> np.ndarray:
        engine.update(count, transitions=transitions, quiet=True)
        return np.array(engine.row_assignments(0)[0])

    return step


def race(case: str, seed: int, patience: float) -> tuple[float, dict[str, Result]]:
    n, d, clusters, spread = CASES[case]
    rows, labels = simulate(n + HELD_OUT, d, clusters, spread, seed)
    best, drawn = best_possible(rows, labels)
    data, held, truth = rows[:n], rows[n:], labels[:n]

    results = {}
    for name, fit in ("dpfast", partial(dpfast.sample, chains=1)), ("dpfast.variational", dpfast.variational):
        fitting, result = timed(partial(fit, data, threads=1, progress=False, rng=seed))
        summing, clustering = timed(result.clustering)
        agreement = adjusted_rand_score(truth, clustering.labels)
        results[name] = Result(fitting + summing, agreement, result.log_density(held).mean())
    peer = BayesianGaussianMixture(n_components=2 * clusters, max_iter=500, random_state=seed)
    seconds, found = timed(partial(peer.fit_predict, data))
    results["scikit-learn"] = Result(seconds, adjusted_rand_score(truth, found), peer.score(held))
    for name, steps in ("pylace", lace_steps), ("C baseline", baseline_steps):
        results[name] = until_good(steps(data), truth, drawn - 0.02, patience)
    return best, results


def plot(table: dict[str, dict[str, Result]], path: str) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    for order, (name, marker) in enumerate(zip(next(iter(table.values())), "osD^v", strict=True)):
        for row, results in enumerate(table.values()):
            colour, result = f"C{order}", results[name]
            axes.plot(result.seconds, row, marker, c=colour, mfc=colour if result.finished else "white")
        axes.plot([], [], marker, c=f"C{order}", label=name)
    axes.set_yticks(range(len(table)), [f"{CASES[case][0]:,} × {CASES[case][1]}" for case in table])
    axes.set(xscale="log", xlabel="CPU seconds to the answer (hollow: stopped without one)", ylabel="rows × columns")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False, handletextpad=0.1, columnspacing=1)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=20)
    parser.add_argument("--plot")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table = {}
    for case in options.cases:
        best, table[case] = race(case, options.seed, options.patience)
        if len(table) == 1:
            print("| Case | Best possible index |", " | ".join(table[case]), "|")
        print(f"| {case} | {best:.3f} |", " | ".join(map(str, table[case].values())), "|", flush=True)
    if options.plot:
        plot(table, options.plot)


if __name__ == "__main__":
    main()
