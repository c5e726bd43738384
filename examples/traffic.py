"""Find the periods of the day in hourly counts of cars, without being told how many there are.

Usage: python examples/traffic.py [picture.png]
"""

import sys
from importlib.util import find_spec

import numpy as np

import dpfast

RATES = 750, 500, 250  # cars an hour at rush hour, by day and at night
HOURS = 30  # counted in each period


def report(title: str, posterior: dpfast.Posterior, parameter: str) -> None:
    clustering = posterior.clustering()
    cars = clustering.parameters[parameter]
    print(f"{title}: {clustering.n_clusters} periods")
    for k in np.argsort(-cars.mean[:, 0]):
        low, mean, high = cars.lower[k, 0], cars.mean[k, 0], cars.upper[k, 0]
        print(f"  {clustering.sizes[k]} hours at {mean:.0f} cars an hour (95% interval {low:.0f} to {high:.0f})")


def draw(fits: dict[str, dpfast.Posterior], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for ax, (title, posterior) in zip(figure.subplots(1, len(fits), sharex=True), fits.items(), strict=True):
        dpfast.plot.density(posterior, ax=ax).set(title=title, xlabel="cars an hour")
    figure.savefig(path, dpi=120)
    print(f"Drew {path}")


def main(path: str = "traffic.png") -> None:
    counts = np.random.default_rng(0).poisson(np.repeat(RATES, HOURS))
    fits = {"Gaussian": dpfast.sample(counts, rng=0), "Poisson": dpfast.sample(counts, dpfast.Poisson(), rng=0)}
    report("Gaussian, the default", fits["Gaussian"], "mean")
    report("Poisson", fits["Poisson"], "rate")
    if find_spec("matplotlib"):
        draw(fits, path)
    else:
        print("For a picture, pip install matplotlib")


if __name__ == "__main__":
    main(*sys.argv[1:2])
