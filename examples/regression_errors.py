"""A linear regression whose errors follow a Dirichlet process mixture, with a Chain inside a Gibbs sampler.

    y = X β + e,    β ~ N(0, PRIOR_SD² I),    e ~ a Dirichlet process mixture of Gaussians.

There is no intercept: the errors' mixture has a free mean. Usage: python examples/regression_errors.py
"""

import numpy as np

import dpfast

PRIOR_SD = 3.0
# Stated in full, since a default would be derived from the first residuals. These are exact, never rounded.
ERRORS = dpfast.Gaussian(mean=0.0, kappa=0.1, dof=4, scale=0.5, resolution=0)


def gibbs_step(
    chain: dpfast.Chain, x: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Update a chain that holds the residuals of the last β. Return the new β, and each error's mean and variance."""
    chain.step()  # the partition, given the residuals, with the clusters' parameters integrated out
    clusters, labels = chain.draw_parameters(), chain.labels
    mean, variance = clusters["mean"][labels, 0], clusters["covariance"][labels, 0, 0]

    # Given those parameters this is weighted least squares.
    precision = x.T / variance @ x + np.eye(x.shape[1]) / PRIOR_SD**2
    noise = np.linalg.cholesky(precision) @ rng.normal(size=x.shape[1])
    beta = np.linalg.solve(precision, x.T @ ((y - mean) / variance) + noise)
    chain.set_data(y - x @ beta)
    return beta, mean, variance


def main() -> None:
    rng = np.random.default_rng(0)
    truth, x = np.array([2.0, -1.0]), rng.normal(size=(200, 2))
    y = x @ truth + np.where(rng.random(200) < 0.75, rng.normal(-1, 0.3, 200), rng.normal(3, 1, 200))

    design = np.column_stack([x, np.ones(len(x))])
    fit, (squares,), *_ = np.linalg.lstsq(design, y)
    errors = np.sqrt(squares / (len(y) - 3) * np.linalg.inv(design.T @ design).diagonal())

    chain = dpfast.Chain(y - x @ fit[:2], ERRORS, rng=rng)
    chain.warm_up()
    draws = np.array([gibbs_step(chain, x, y, rng)[0] for _ in range(2200)])[200:]

    print("truth   mixture errors   least squares")
    for at, column in enumerate(draws.T):
        print(f"{truth[at]:5.1f}   {column.mean():6.3f} ± {column.std():.3f}  {fit[at]:6.3f} ± {errors[at]:.3f}")


if __name__ == "__main__":
    main()
