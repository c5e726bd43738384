"""What the functions of dpfast.random make of their common arguments."""

import math
import numbers
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast.processes import DirichletProcess, Process

MOST_VALUES = 2 * 10**8  # in one call's result


def as_process(process: Any) -> Process:
    if isinstance(process, Process):
        return process
    if process is None or isinstance(process, numbers.Real):
        return DirichletProcess(process)  # type: ignore[arg-type]
    raise TypeError(f"process must be a process such as DirichletProcess(1.0), or a number for alpha, not {process!r}")


def as_shape(size: Any, each: int) -> tuple[int, ...]:
    """Return the leading axes that `size` asks for, when a draw holds `each` values."""
    axes = () if size is None else size if isinstance(size, tuple | list) else (size,)
    shape = tuple(checks.integer(length, "size") for length in axes)
    if math.prod(shape) * max(each, 1) > MOST_VALUES:
        raise ValueError(f"size {size} asks for more than {MOST_VALUES:,} values: draw them in batches")
    return shape


def as_reals(value: Any, name: str) -> np.ndarray:
    """Return an array of floats without NaN."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array of numbers, not a ragged sequence") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if np.isnan(array).any():
        raise ValueError(f"{name} is NaN at index {np.argwhere(np.isnan(np.atleast_1d(array)))[0].tolist()}")
    return array.astype(float)


def check_base(base: Any) -> None:
    unfrozen = isinstance(base, type) or getattr(base, "numargs", 0) > 0
    if unfrozen or not (hasattr(base, "rvs") or hasattr(base, "icdf")):
        raise TypeError(
            f"base must be a SciPy distribution with its parameters, like scipy.stats.norm(0, 1), not {base!r}"
        )
    if hasattr(base, "support") and (np.ndim(low := base.support()[0]) or np.isnan(low)):
        raise ValueError("base must be a single distribution with valid parameters")


def draw_atoms(base: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw along a new first axis from a SciPy distribution, of the `norm(...)` or the `Normal(...)` kind."""
    size = max(count, 2)  # multivariate distributions drop an axis of length one
    atoms = base.rvs(size=size, random_state=rng) if hasattr(base, "rvs") else base.sample(size, rng=rng)
    if isinstance(atoms, tuple):  # an array for each coordinate, as from `normal_inverse_gamma`
        atoms = np.stack(atoms, axis=-1)
    return np.asarray(atoms)[:count]


def base_cdf(base: Any, x: np.ndarray) -> np.ndarray:
    """Return a univariate base's mass at or below `x`.

    Between the integers the `cdf` of some discrete SciPy distributions interpolates, and that of others is NaN.
    """
    is_tabulated = hasattr(getattr(base, "dist", base), "xk")  # its points may be anywhere
    if hasattr(base, "pmf") and not is_tabulated and base.pmf(np.round(base.median())) > 0:
        x = np.floor(x)
    return base.cdf(x)


def draw_restaurants(process: Process, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Draw all that `process` leaves open, which makes it a Pitman-Yor process: α, σ and the most clusters."""
    if process.learned:
        values = np.fromiter((process.draw_prior(rng) for _ in range(count)), dtype=(float, 2), count=count)
    else:
        values = np.tile(process.initial(), (count, 1))
    alpha, sigma = values.T.copy()
    alpha = process.remainder(0, np.zeros(count, dtype=int), alpha, sigma, rng)
    most = np.divide(alpha, -sigma, out=np.full(count, np.inf), where=sigma < 0).round()
    return alpha, sigma, most
