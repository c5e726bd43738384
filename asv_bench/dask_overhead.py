"""Time an iteration on two Dask workers against ParallelGibbs on two threads of one process, and count its bytes.

python asv_bench/dask_overhead.py [rows] [columns] [clusters]
"""

import pickle
import sys
import time
import warnings
from typing import Any
from unittest import mock

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import dpfast
from dpfast._core import mixture
from dpfast._distributed.workers import Workers

WORKERS, ITERATIONS, UNTIMED = 2, 60, 40


def on_cluster(x: da.Array) -> tuple[Any, float, float]:
    """Return the posterior, and an iteration's seconds and bytes."""
    work, sweeps, messages = Workers.work, [], []

    def watched(team: Workers, step: str, orders: dict[Any, Any]) -> Any:
        if step == "sweep":
            sweeps.append(time.perf_counter())
        reports = work(team, step, orders)
        if len(sweeps) > UNTIMED:
            for share in team.shares.values():
                for part in orders, reports:
                    messages.append({key: value for key, value in part.items() if key[1] in share})
        return reports

    with mock.patch.object(Workers, "work", watched):
        posterior = dpfast.sample(x, draws=ITERATIONS, warmup=UNTIMED, chains=1, rng=0)
    traffic = sum(len(pickle.dumps(message)) for message in messages if message)
    return posterior, np.diff(sweeps[UNTIMED:]).mean(), traffic / ITERATIONS


def in_process(x: np.ndarray, posterior: Any) -> tuple[float, float]:
    """Return an iteration's seconds and the mean number of clusters, from the clusters of the last draw."""
    mixtures, rng = posterior._mixtures, np.random.default_rng(0)
    kernel, last = posterior.family.kernel(x), mixtures.snapshots[-1]
    kernel.set_hyper(last.hyper)
    clusters = mixture.expand(kernel, last.statistics)
    labels = mixture.assign(kernel, clusters, last.sizes, rng)
    chain = dpfast.Chain(x, posterior.family, moves=[dpfast.moves.ParallelGibbs()], init=labels, threads=WORKERS, rng=0)
    chain.step(5)
    start = time.perf_counter()
    trace = chain.step(ITERATIONS)
    return (time.perf_counter() - start) / ITERATIONS, trace.n_clusters.mean()


def main(n: int = 10**7, d: int = 8, k: int = 20) -> None:
    warnings.simplefilter("ignore", dpfast.ConvergenceWarning)
    centres, rng = np.random.default_rng(0).normal(scale=2, size=(k, d)), da.random.default_rng(0)
    noise, groups = rng.normal(size=(n, d), chunks=(250_000, d)), rng.integers(k, size=(n, 1), chunks=250_000)
    x = noise + groups.map_blocks(lambda part: centres[part[:, 0]], chunks=noise.chunks, dtype=float)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=WORKERS, **options) as cluster, Client(cluster):
        posterior, seconds, traffic = on_cluster(x)
        sizes = posterior.clustering().sizes
    local, n_clusters = in_process(x.compute(scheduler="threads"), posterior)
    print(f"{n:,} rows, {d} columns, {k} groups; the estimated clustering has {len(sizes)}")
    print(f"{WORKERS} workers: {1e3 * seconds:.1f} ms an iteration, {posterior.n_clusters.mean():.1f} clusters")
    print(f"{WORKERS} threads: {1e3 * local:.1f} ms an iteration, {n_clusters:.1f} clusters")
    print(f"overhead {seconds / local - 1:+.0%}; {traffic:,.0f} bytes an iteration")


if __name__ == "__main__":
    main(*(int(float(argument)) for argument in sys.argv[1:]))
