"""Compare a Dirichlet process with finite mixtures of each size, by their evidence on the same data.

Usage: python examples/model_choice.py
"""

import numpy as np
from scipy import special

import dpfast


def main() -> None:
    rng = np.random.default_rng(0)
    groups = rng.choice(3, 200, p=[0.5, 0.3, 0.2])
    data = rng.normal(np.array([-4.0, 0.0, 5.0])[groups], np.array([1.0, 0.7, 1.5])[groups])

    # The evidence depends on the prior however many rows there are, so all of it is stated here. A narrower one
    # makes further components cheap, and then favours more than the true three.
    family = dpfast.Gaussian(mean=0, kappa=0.01, dof=2, scale=2)
    processes: dict[str, dpfast.processes.Process] = {"Dirichlet process": dpfast.DirichletProcess()}
    processes |= {f"finite, k = {k}": dpfast.FiniteDirichlet(k, alpha=k) for k in range(1, 7)}
    evidence = [dpfast.log_evidence(data, family, process, effort=0.5, rng=rng) for process in processes.values()]

    print(f"{'model':<18} {'log evidence':>16} {'probability':>12}")
    chances = special.softmax([estimate.value for estimate in evidence])  # if the models were equally likely before
    for name, estimate, chance in zip(processes, evidence, chances, strict=True):
        print(f"{name:<18} {estimate.value:>9.2f} ± {estimate.error:.2f} {chance:>12.3f}")


if __name__ == "__main__":
    main()
