"""Draw the pictures of docs/dirichlet-process.md.

Usage: python examples/dirichlet_process.py [folder]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from dpfast import random
from dpfast.processes import DirichletProcess, MixtureOfFinite, PitmanYor

BASE = stats.norm(0, 1)
GRID = np.linspace(-3, 4, 500)


def measures(rng: np.random.Generator) -> Figure:
    figure, axes = plt.subplots(2, 3, figsize=(8, 3.8), sharex=True, sharey="row")
    for (above, below), alpha in zip(axes.T, (1, 10, 100), strict=True):
        first, *others = (random.measure(BASE, alpha, rng=rng) for _ in range(8))
        above.vlines(first.atoms, 0, first.weights)
        above.set(title=f"α = {alpha}", xlim=(-3, 3), ylim=(0, 0.75))
        below.step(GRID, np.transpose([other.cdf(GRID) for other in others]), color="0.75", linewidth=0.8)
        below.step(GRID, first.cdf(GRID))
        below.plot(GRID, BASE.cdf(GRID), "k--", linewidth=1)
    axes[0, 0].set_ylabel("weight")
    axes[1, 0].set_ylabel("CDF")
    return figure


def posteriors(rng: np.random.Generator) -> Figure:
    figure, axes = plt.subplots(1, 3, figsize=(8, 2.4), sharey=True)
    truth = stats.norm(1.5, 0.6)
    observations = truth.rvs(100, random_state=rng)
    for panel, n in zip(axes, (0, 10, 100), strict=True):
        band = random.measure_posterior(observations[:n], BASE, 5).cdf(GRID)
        panel.plot(GRID, band.mean, label="mean")
        panel.fill_between(GRID, band.lower, band.upper, alpha=0.25, linewidth=0, label="95% band")
        panel.plot(GRID, truth.cdf(GRID), color="C1", linewidth=1, label="truth")
        panel.set_title(f"{n} observations")
    axes[0].set_ylabel("CDF")
    axes[2].legend(frameon=False)
    return figure


def cluster_counts() -> Figure:
    figure, (growth, spread) = plt.subplots(1, 2, figsize=(8, 2.8))
    sizes = np.geomspace(1, 10**6, 40).astype(int)
    processes = {
        "DirichletProcess(1)": DirichletProcess(1),
        "PitmanYor(1, 0.25)": PitmanYor(1, 0.25),
        "MixtureOfFinite()": MixtureOfFinite(),
    }
    for name, process in processes.items():
        growth.loglog(sizes, [random.expected_clusters(n, process) for n in sizes], label=name)
        spread.plot(range(1, 46), random.n_clusters_pmf(1000, process, up_to=45)[1:], ".-", linewidth=1)
    growth.set(xlabel="rows", ylabel="expected clusters")
    spread.set(xlabel="clusters among 1,000 rows", ylabel="probability")
    growth.legend(frameon=False)
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    plt.rcParams.update({"figure.constrained_layout.use": True, "axes.spines.top": False, "axes.spines.right": False})
    rng = np.random.default_rng(1)
    for name, figure in [("measures", measures(rng)), ("posterior", posteriors(rng)), ("clusters", cluster_counts())]:
        figure.savefig(path := folder / f"process-{name}.png", dpi=90)
        print(f"wrote {path}")
