"""Score the default groups against known classes.

Usage: python asv_bench/groups.py FILE.csv ...    (needs pandas and scikit-learn)

Each file has numeric columns and one named "class", which is empty where a row has none. Every figure is the mean
over two seeds of `dpfast.sample` with its defaults, on one thread.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import dpfast


def score(path: Path) -> dict[str, float]:
    table = pd.read_csv(path)
    classes, names = pd.factorize(table.pop("class"))
    known, runs, labels = classes >= 0, [], []
    for seed in 0, 1:
        posterior = dpfast.sample(table.to_numpy(float), threads=1, progress=False, rng=seed)
        groups, components = posterior.clustering(), posterior.components()
        given_k = posterior.clustering(k=min(len(names), components.n_clusters - components.outliers.any()))
        labels.append(groups.labels)
        indices = [adjusted_rand_score(classes[known], found.labels[known]) for found in (components, groups, given_k)]
        runs.append([components.n_clusters, groups.n_clusters, *indices])
    columns = "components", "groups", "index of components", "index of groups", "index given k"
    means = dict(zip(columns, np.mean(runs, axis=0), strict=True))
    return {"classes": len(names), **means, "between seeds": adjusted_rand_score(*labels)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    warnings.simplefilter("ignore", dpfast.ConvergenceWarning)
    table = pd.DataFrame({path.stem: score(path) for path in parser.parse_args().files}).T
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
