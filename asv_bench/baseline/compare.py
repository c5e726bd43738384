"""Time dpfast beside textbook.c: same data, prior and start, one thread, one run.

    python asv_bench/baseline/compare.py sweeps      # CPU time of a plain Gibbs sweep, per point
    python asv_bench/baseline/compare.py ess         # effective samples per CPU second, default moves
    python asv_bench/baseline/compare.py ess --seed 7 --only small-1d

Exits 1 where a ratio is under its target.

A short run misses rare slow excursions and overstates the effective sample size, a hundredfold
on large-8d. So both sides are judged on windows of the same length, by their median. The
baseline is too slow for such windows: its mixing is read from dpfast's plain Gibbs sweep, which
is the same Markov kernel, and its time from textbook.c. One slow excursion can still swing a
ratio, so quote the median over three seeds.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import ctypes
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks.workloads import ALPHA, KAPPA, WORKLOADS, Workload, simulate, start_chain


@functools.cache
def compiled_baseline() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/textbook.so"
        source = Path(__file__).with_name("textbook.c")
        subprocess.run(["cc", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        return ctypes.CDLL(library)


def run_baseline(
    data: np.ndarray, labels: np.ndarray, sweeps: int, seed: int, out: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the traces of the number of clusters and of the partition's entropy; the last labels go to `out`."""
    n, d = data.shape
    labels, mean, root = labels.astype(np.int32), data.mean(0), np.eye(d)
    n_clusters, entropy = np.zeros(sweeps, np.int32), np.zeros(sweeps)
    c = ctypes
    compiled_baseline().gibbs(
        c.c_long(n), d, data.ctypes, labels.ctypes, mean.ctypes, c.c_double(KAPPA), c.c_double(d + 2), root.ctypes,
        c.c_double(ALPHA), c.c_long(sweeps), c.c_uint64(seed), n_clusters.ctypes, entropy.ctypes,
    )  # fmt: skip
    if out is not None:
        out[:] = labels
    return n_clusters, entropy


def effective_size(trace: np.ndarray) -> float | None:
    """Geyer's initial monotone sequence estimate, capped at the length; None if the trace is constant."""
    if np.ptp(trace) < 1e-12:
        return None
    n = len(trace)
    spectrum = np.fft.rfft(trace - np.mean(trace), 2 * n)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[: n // 2 * 2]
    pairs = (covariance / covariance[0]).reshape(-1, 2).sum(1)
    pairs = np.minimum.accumulate(np.maximum(pairs, 0))
    return n / max(2 * pairs.sum() - 1, 1)


def worst_effective_size(*traces: np.ndarray) -> float:
    return min((size for size in map(effective_size, traces) if size is not None), default=0.0)


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = run()
    return time.process_time() - start, result


def seconds_each(run: Callable[[int], Any], overhead: float = 0.0) -> float:
    """Time `run(count)` per count, growing the count until the call lasts about a second."""
    count = 2
    while (elapsed := timed(functools.partial(run, count))[0] - overhead) < 0.6:
        count = int(count * min(20, max(2, 1 / max(elapsed, 1e-4))))
    return elapsed / count


def baseline_sweep_seconds(data: np.ndarray, labels: np.ndarray, seed: int) -> float:
    setup, _ = timed(lambda: run_baseline(data, labels, 0, seed))
    return seconds_each(lambda count: run_baseline(data, labels, count, seed), setup)


def compare_sweeps(load: Workload, seed: int, repeats: int) -> tuple[float, float, str]:
    data, labels = simulate(*load[:4], seed)
    chain = start_chain(data, labels, seed, plain=True)
    pairs = [(baseline_sweep_seconds(data, labels, seed), seconds_each(chain.step)) for _ in range(repeats)]
    theirs, ours = np.median(pairs, axis=0) / load.n * 1e9
    return theirs / ours, load.sweep_target, f"baseline {theirs:7.0f} ns  dpfast {ours:7.1f} ns"


def median_window(chain: Any, window: int, repeats: int) -> np.ndarray:
    """Return the median seconds, effective size, and mean and deviation of the cluster count, of a window."""
    chain.warm_up(max(50, window // 10))
    runs = [timed(lambda: chain.step(window)) for _ in range(repeats)]
    rows = [
        (seconds, worst_effective_size(t.n_clusters, t.entropy), t.n_clusters.mean(), t.n_clusters.std())
        for seconds, t in runs
    ]
    return np.median(rows, axis=0)


def compare_ess(load: Workload, seed: int, repeats: int) -> tuple[float, float, str]:
    data, labels = simulate(*load[:4], seed)
    plain = start_chain(data, labels, seed, plain=True)
    _, plain_size, plain_clusters, deviation = median_window(plain, load.window, repeats)
    theirs = plain_size / (load.window * baseline_sweep_seconds(data, labels, seed))
    seconds, size, clusters, _ = median_window(start_chain(data, labels, seed, plain=False), load.window, repeats)
    ours = size / seconds
    detail = f"baseline {theirs:8.2f}/s  dpfast {ours:9.1f}/s  mean clusters {plain_clusters:.2f} / {clusters:.2f}"
    if abs(clusters - plain_clusters) > 0.1 + 5 * deviation / np.sqrt(max(plain_size, 1)):
        return np.nan, load.ess_target, detail + " DISAGREE"
    return (ours / theirs if theirs else np.nan), load.ess_target, detail


def report(measure: str, workloads: dict[str, Workload], seed: int, repeats: int) -> bool:
    """Print a row for each workload; return whether every one met its target."""
    compiled_baseline()
    compare = {"sweeps": compare_sweeps, "ess": compare_ess}[measure]
    short = []
    for name, load in workloads.items():
        ratio, target, detail = compare(load, seed, repeats)
        print(f"{name:12} {detail}  ratio {ratio:6.1f} (target {target})", flush=True)
        if not ratio >= target:
            short.append(f"{name} {ratio:.1f}/{target}")
    print("short: " + ", ".join(short) if short else "every target met")
    return not short


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["sweeps", "ess"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options = parser.parse_args()
    chosen = {name: WORKLOADS[name] for name in options.only}
    sys.exit(not report(options.measure, chosen, options.seed, options.repeats))
