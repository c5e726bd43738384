"""Time `point_estimate` beside the R package salso, on the same draws and one core each.

Run as ``python asv_bench/salso.py [case ...]``, with Rscript on the PATH and salso installed in it.
Times are CPU seconds and leave out reading the draws. `expected_loss` scores both results.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from benchmarks.partitions import CASES, simulate

from dpfast import partitions

PROGRAM = """
arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[2:3])
draws <- matrix(readBin(arguments[1], "integer", prod(shape)), shape[1], byrow = TRUE)
loss <- if (arguments[4] == "vi") salso::VI() else salso::binder()
set.seed(1)
used <- system.time(labels <- salso::salso(draws, loss, nRuns = as.integer(arguments[5]), nCores = 1))
cat(used[["user.self"]] + used[["sys.self"]], labels)
"""


def run_salso(draws: np.ndarray, loss: str, runs: int) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "draws")
        (draws.astype(np.int32) + 1).tofile(path)
        command = ["Rscript", "-e", PROGRAM.strip(), *map(str, [path, *draws.shape, loss, runs])]
        seconds, *labels = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return float(seconds), np.array(labels, int)


def run_dpfast(draws: np.ndarray, loss: partitions.Loss) -> tuple[float, np.ndarray]:
    start = time.process_time()
    labels = partitions.point_estimate(draws, loss)
    return time.process_time() - start, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small", "medium"], help=", ".join(CASES))
    parser.add_argument("--loss", choices=["vi", "binder"], default="vi")
    parser.add_argument("--runs", type=int, default=1, help="salso's nRuns")
    options = parser.parse_args()
    print(f"{'draws x rows':>16} {'program':>8} {'seconds':>9} {'clusters':>9} {'expected loss':>14}")
    for case in options.cases:
        draws = simulate(*CASES[case])
        shape = "{:,} x {:,}".format(*draws.shape)
        results = {"dpfast": run_dpfast(draws, options.loss), "salso": run_salso(draws, options.loss, options.runs)}
        for program, (seconds, labels) in results.items():
            value = partitions.expected_loss(labels, draws, options.loss)
            print(f"{shape:>16} {program:>8} {seconds:9.3f} {len(set(labels)):9} {value:14.7f}", flush=True)


if __name__ == "__main__":
    main()
