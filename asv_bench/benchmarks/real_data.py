"""The default call on real data with known classes: its groups, its mixing, and its time beside scikit-learn's.

scikit-learn's own iris, wine and breast cancer data are always used. So is each CSV file with a column "class" in the
folder that DPFAST_REFERENCE_DATA names, or in a folder "labelled" beside it.
"""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import dpfast

PACKAGED = {"sklearn-iris": "load_iris", "sklearn-wine": "load_wine", "sklearn-cancer": "load_breast_cancer"}
SMALL_ROWS = 1000


def labelled_files() -> dict[str, Path]:
    if "DPFAST_REFERENCE_DATA" not in os.environ:
        return {}
    folder = Path(os.environ["DPFAST_REFERENCE_DATA"]).resolve()
    paths = sorted([*folder.glob("*.csv"), *folder.with_name("labelled").glob("*.csv")])
    return {path.stem: path for path in paths if pd.read_csv(path, nrows=0).columns[-1] == "class"}


FILES = labelled_files()


class RealData:
    params = ([*PACKAGED, *FILES],)
    param_names = ("data",)
    timeout = 600

    def setup(self, name: str) -> None:
        warnings.simplefilter("ignore")
        if name in PACKAGED:
            self.x, self.classes = getattr(datasets, PACKAGED[name])(return_X_y=True)
        else:
            table = pd.read_csv(FILES[name])
            self.classes = pd.factorize(table.pop("class"))[0]
            self.x = table.select_dtypes("number").to_numpy(float)

    def time_one_chain(self, name: str) -> None:
        one_chain(self.x).clustering()

    def track_adjusted_rand_index(self, name: str) -> float:
        return adjusted_rand_score(self.classes, dpfast.sample(self.x, progress=False, rng=0).clustering().labels)

    def track_held_out_log_density(self, name: str) -> float:
        held = np.random.default_rng(0).random(len(self.x)) < 0.1
        return float(one_chain(self.x[~held]).log_density(self.x[held]).mean())

    def track_times_sooner_than_scikit_learn(self, name: str) -> float:
        peer = BayesianGaussianMixture(n_components=20, max_iter=500, random_state=0)
        standardised = (self.x - self.x.mean(axis=0)) / self.x.std(axis=0)
        return seconds(lambda: peer.fit_predict(standardised)) / seconds(lambda: self.time_one_chain(name))


class Mixing:
    """Four separate calls of one chain each, on the small data sets."""

    params, param_names, timeout = RealData.params, RealData.param_names, RealData.timeout

    def setup(self, name: str) -> None:
        (data := RealData()).setup(name)
        if len(data.x) > SMALL_ROWS:
            raise NotImplementedError  # which has asv skip it
        runs = [one_chain(data.x, seed) for seed in range(4)]
        self.entropy = np.vstack([run.entropy for run in runs])
        self.log_joint = np.vstack([run.log_joint for run in runs])

    def track_rhat(self, name: str) -> float:
        return float(max(array_stats.rhat(self.entropy), array_stats.rhat(self.log_joint)))

    def track_effective_sample_size(self, name: str) -> float:
        return float(array_stats.ess(self.entropy))


def one_chain(x: np.ndarray, seed: int = 0) -> dpfast.Posterior:
    return dpfast.sample(x, chains=1, threads=1, progress=False, rng=seed)


def seconds(run: Callable[[], Any]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start
