"""Large data on one machine.

python asv_bench/scale.py sweep      # ParallelGibbs on a million overlapping rows, against the C baseline
python asv_bench/scale.py mixing     # effective samples a second with and without it, on 100,000
python asv_bench/scale.py million    # the default call at d = 8, against 8 iterations of scikit-learn
python asv_bench/scale.py memory     # the default call on ten million rows, read from a file (Linux)
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from baseline.compare import baseline_sweep_seconds, effective_size, timed
from benchmarks.workloads import best_possible, same_model, simulate
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import dpfast
from dpfast._common.resources import available_cores

OVERLAPPING = {2: (10, 5.0), 8: (10, 0.8)}  # by d: the clusters, and their spread


def sweep(seed: int) -> None:
    for d, shape in OVERLAPPING.items():
        data, labels = simulate(10**6, d, *shape, seed)
        theirs, times = baseline_sweep_seconds(data, labels, seed), []
        for threads in 2 ** np.arange(available_cores().bit_length()):
            moves = [dpfast.moves.ParallelGibbs()]
            chain = dpfast.Chain(data, *same_model(data), moves=moves, init=labels, threads=threads, rng=seed)
            times.append(np.median(timeit.repeat(chain.step, number=1, repeat=41)))
            print(
                f"d = {d}, {threads} threads: {1e3 * times[-1]:.1f} ns a row against {1e3 * theirs:.0f}: "
                f"{theirs / times[-1]:.1f} times the baseline, {times[0] / times[-1]:.2f} times one thread"
            )


def mixing(seed: int, window: int = 1000, windows: int = 5) -> None:
    for d, shape in OVERLAPPING.items():
        data, labels = simulate(10**5, d, *shape, seed)
        chain, rates = dpfast.Chain(data, *same_model(data), init=labels, rng=seed), []
        chain.warm_up(64)
        anchored = chain.sampler.tuning
        for tuning in anchored, replace(anchored, urn_chances=None, proposals=4 * anchored.proposals):
            chain.sampler.retune(tuning)
            runs = [timed(partial(chain.step, window)) for _ in range(windows)]
            rows = [[effective_size(t.n_clusters) / s, effective_size(t.entropy) / s] for s, t in runs]
            rates.append(np.median(rows, axis=0))
        for name, ours, collapsed in zip(("clusters", "entropy"), *rates, strict=True):
            print(f"d = {d}, {name}: {ours:.1f}/s against {collapsed:.1f}/s, ratio {ours / collapsed:.1f}", flush=True)


def _resident(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def _fit_alone(path: str, seed: int) -> tuple[float, float, np.ndarray]:
    data = np.load(path)
    before, start = _resident("VmRSS"), time.process_time()
    labels = dpfast.sample(data, chains=1, threads=1, progress=False, rng=seed).clustering().labels
    return time.process_time() - start, _resident("VmHWM") - before, labels


def default_call(n: int, seed: int) -> np.ndarray:
    """Fit in a fresh process, so that its peak memory is the fit's own."""
    data, truth = simulate(n, 8, 20, 3.0, seed)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.save(f"{folder}/data.npy", data)
        seconds, peak, labels = pool.submit(_fit_alone, f"{folder}/data.npy", seed).result()
    print(
        f"{n:,} rows: {seconds:.1f} s, {peak / 1e6:.0f} MB beyond the data, {labels.max() + 1} clusters, "
        f"index {adjusted_rand_score(truth, labels):.4f} of a possible {best_possible(data, truth)[0]:.4f}",
        flush=True,
    )
    return data


def million(seed: int) -> None:
    data = default_call(10**6, seed)
    peer = BayesianGaussianMixture(n_components=40, max_iter=8, init_params="random_from_data", random_state=seed)
    print(f"8 iterations of scikit-learn: {timed(partial(peer.fit, data))[0]:.1f} s")


if __name__ == "__main__":
    jobs = {"sweep": sweep, "mixing": mixing, "million": million, "memory": partial(default_call, 10**7)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs[options.job](options.seed)
