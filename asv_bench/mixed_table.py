"""Race dpfast against pylace to a given held-out density, on a simulated mixed table.

Usage: python asv_bench/mixed_table.py [--rows 100000] [--limit 300]    (needs `pip install pylace`)

Both run one chain on one thread, and are charged CPU time from the data frame on; scoring is free. Columns are
independent within a cluster, as pylace assumes, while dpfast keeps its default of full covariances. pylace is held
to one view, and gets the best of its row kernels. The target is the true model's log density less --gap nats a row.
"""

import argparse
import math
import os
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import dpfast

CLUSTERS, NUMERIC, CATEGORICAL, LEVELS, HELD_OUT = 10, 4, 4, 5, 5000


def simulate(rows: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Return rows to fit, rows to hold out, and the mean true log density of those."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(CLUSTERS, 5.0))
    means, deviations = 3 * rng.normal(size=(CLUSTERS, NUMERIC)), rng.uniform(0.5, 1.5, (CLUSTERS, NUMERIC))
    shares = rng.dirichlet(np.ones(LEVELS), (CLUSTERS, CATEGORICAL))
    labels = rng.choice(CLUSTERS, HELD_OUT + rows, p=weights)
    x, codes = rng.normal(means[labels], deviations[labels]), rng.multinomial(1, shares[labels]).argmax(axis=2)
    scores = stats.norm.logpdf(x[:HELD_OUT, np.newaxis], means, deviations).sum(axis=2)
    scores += np.log(shares[:, np.arange(CATEGORICAL), codes[:HELD_OUT]]).sum(axis=2).T
    frame = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(np.array([*"abcde"])[codes]).add_prefix("c"))
    truth = special.logsumexp(scores, axis=1, b=weights).mean()
    return frame[HELD_OUT:].reset_index(drop=True), frame[:HELD_OUT], truth


def race_dpfast(train: pd.DataFrame, held: pd.DataFrame, target: float, limit: float) -> tuple[float, float]:
    """Fit afresh, with ever more warm-up and draws, and charge for all the attempts."""
    spent, density, count = 0.0, -math.inf, 2
    while density < target and spent < limit:
        start = time.process_time()
        posterior = dpfast.sample(train, draws=count, warmup=count, chains=1, threads=1, progress=False, rng=count)
        spent += time.process_time() - start
        density, count = posterior.log_density(held).mean(), 4 * count
    return spent, density


def race_lace(
    train: pd.DataFrame, held: pd.DataFrame, target: float, limit: float, kernels: list[str]
) -> tuple[float, float]:
    import lace

    steps = lace.StateTransition
    transitions = [steps.row_assignment(getattr(lace.RowKernel, kernel)()) for kernel in kernels]
    transitions += [steps.component_parameters(), steps.feature_priors(), steps.view_prior_process_params()]
    start = time.process_time()
    engine = lace.Engine.from_df(train.rename_axis("id"), n_states=1, rng_seed=0, flat_columns=True)
    spent, density, done = time.process_time() - start, -math.inf, 0
    while density < target and spent < limit:
        count, start = 1 + done // 10, time.process_time()
        engine.update(count, transitions=transitions, quiet=True)
        spent, done = spent + time.process_time() - start, done + count
        density = engine.logp(held).mean()
    return spent, density


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--gap", type=float, default=0.05)
    parser.add_argument("--limit", type=float, default=300, help="CPU seconds for each contestant")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"
    warnings.simplefilter("ignore", dpfast.ConvergenceWarning)

    train, held, truth = simulate(options.rows, options.seed)
    target = truth - options.gap
    print(f"{options.rows:,} rows; the true model scores {truth:.3f}, and the target is {target:.3f}")

    def show(name: str, spent: float, density: float) -> float:
        print(f"{name:22} {spent:8.2f} s {density:9.3f}{'' if density >= target else '  not reached'}", flush=True)
        return spent

    ours, reached = race_dpfast(train, held, target, options.limit)
    show("dpfast", ours, reached)
    best = options.limit
    for kernels in ["slice"], ["slice", "sams"], ["gibbs"], ["gibbs", "sams"]:
        best = min(best, show("pylace " + " + ".join(kernels), *race_lace(train, held, target, best, kernels)))
    if reached >= target:
        print(f"dpfast is {'over ' * (best == options.limit)}{best / ours:.1f} times sooner")


if __name__ == "__main__":
    main()
