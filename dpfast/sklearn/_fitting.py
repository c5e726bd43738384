"""What `max_iter`, `tol` and `n_init` mean to each method."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import exceptions

import dpfast
from dpfast._common import checks
from dpfast._common.notices import warn
from dpfast._common.numerics import TINY
from dpfast._results import convergence
from dpfast._results.base import findings_of

Start = Callable[[], dict[str, Any]]  # gives the arguments of one more call of `sample` or `variational`


class ConvergenceWarning(dpfast.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Filters of either library's warning catch it."""


class Fit(NamedTuple):
    result: dpfast.Posterior | dpfast.Approximation
    lower_bound: float
    lower_bounds: np.ndarray  # one for each iteration
    doubt: str  # why it has not converged; empty if it has


def fitted(arguments: Mapping[str, Any], start: Start) -> Fit:
    """Fit by the method that the estimator's `arguments` name, and warn once if that did not converge."""
    n_init, max_iter, tol = checks.integer(arguments["n_init"], "n_init", 1), arguments["max_iter"], arguments["tol"]
    max_iter = None if max_iter is None else checks.integer(max_iter, "max_iter", 1)
    tol = None if tol is None else not_negative(tol, "tol")
    with convergence_warnings_ignored():
        if arguments["method"] == "variational":
            fit = _best_approximation(start, n_init, max_iter, tol)
        else:
            chains = max(checks.integer(arguments["chains"], "chains", 1), n_init)
            fit = _sampled(start, chains, checks.integer(arguments["draws"], "draws", 1), max_iter, tol)
    if fit.doubt:
        warn(f"the fit did not converge: {fit.doubt}. Raise max_iter", ConvergenceWarning)
    return fit


@contextmanager
def convergence_warnings_ignored() -> Iterator[None]:
    """A run that is then extended or discarded, or a start of few distinct rows, is no cause for a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dpfast.ConvergenceWarning)
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        yield


def not_negative(value: Any, name: str) -> float:
    if (number := checks.real(value, name)) < 0:
        raise ValueError(f"{name} must be at least 0, not {value}")
    return number


def _best_approximation(start: Start, n_init: int, max_iter: int | None, tol: float | None) -> Fit:
    limits: dict[str, Any] = {}
    if max_iter is not None:
        limits["max_passes"] = max_iter
    if tol is not None:
        limits["tolerance"] = max(tol, TINY)
    best = max((dpfast.variational(**start(), **limits) for _ in range(n_init)), key=lambda fit: fit.bound)
    after_passes = np.array(best.bounds[1:])  # the first is that of the start
    return Fit(best, best.bound, after_passes, "" if best.converged else "the bound was still rising")


def _sampled(start: Start, chains: int, draws: int, max_iter: int | None, tol: float | None) -> Fit:
    """Take `draws`, and then double them for as long as there is doubt and `max_iter` allows."""
    options, most = start(), max_iter or draws
    wanted = min(draws, most)
    posterior = dpfast.sample(**options, draws=wanted, chains=chains)
    extend = partial(posterior.extend, threads=options["threads"], progress=options["progress"])
    # Fewer draws than were wanted mean that Ctrl-C was pressed.
    while (doubt := _doubt(posterior, tol)) and wanted == posterior.log_joint.shape[1] < most:
        more = min(wanted, most - wanted)
        extend(more)
        wanted += more
    # log p(data) = E log p(data, partition) + the entropy of the posterior on partitions, which is not negative.
    bounds = posterior.log_joint.mean(axis=0)
    return Fit(posterior, float(bounds.mean()), bounds, doubt)


def _doubt(posterior: dpfast.Posterior, tol: float | None) -> str:
    findings: Any = findings_of(posterior)
    log_joint = posterior.log_joint
    if log_joint.shape[1] < convergence.MIN_DRAWS:
        return f"under {convergence.MIN_DRAWS} draws are too few to judge"
    problems = list(findings.assessment.problems)
    if tol is not None:
        # A settled chain's log joint wanders by its own deviation, so only a rise beyond that is a gain.
        early, late = np.array_split(log_joint, 2, axis=1)
        gain = (late.mean() - early.mean() - late.std(axis=1).mean()) / findings.problem.n_rows
        if gain > tol:
            problems.append(f"the log joint was still rising, by {gain:.2g} a row")
    return "; ".join(problems)
