"""The evidence of a model, and its error, from independent passes over the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dpfast._approximate.evidence_passes import run_pass
from dpfast._approximate.stopping import run_jobs
from dpfast._common import checks
from dpfast._common.notices import warn
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.run import Driver
from dpfast.families._settings import refuse_improper, set_by_data

# Of a rising and a falling pass. For a given time, fewer and longer passes lag less; six still show their spread.
PAIRS = 3
MAX_EFFORT = 2000  # hours of work on a thousand rows


@dataclass(frozen=True, eq=False)
class Evidence:
    """An estimate of log p(data | model), per unit of the data.

    Attributes
    ----------
    value : float
    error : float
        The standard error of `value`, or half the gap between the rising and falling passes if that is larger.
    prior_from_data : tuple of str
        The hyperparameters whose defaults were taken from the data. Empty for a true prior.
    passes : ndarray of shape (2, passes)
        The separate estimates: the rising passes, then the falling ones.
    """

    value: float
    error: float
    prior_from_data: tuple[str, ...]
    passes: np.ndarray

    def __repr__(self) -> str:
        note = f", prior_from_data={self.prior_from_data}" if self.prior_from_data else ""
        return f"Evidence(value={self.value:.4f}, error={self.error:.2g}{note})"


def log_evidence(
    data: Any,
    family: Any = None,
    process: Any = None,
    *,
    effort: float = 1.0,
    threads: int | None = None,
    rng: Any = None,
) -> Evidence:
    """Estimate log p(data | model), with the partition and all that is learned integrated out.

    Parameters
    ----------
    data, family, process, threads, rng
        As for `sample`. The family's prior must be proper. Where it is left to the data there is a warning: the
        result then uses the data twice, and serves only to compare processes under one family.
    effort : float
        Multiplies the draws, and so the time. Four times the effort about halves the error.

    Returns
    -------
    Evidence
        A rounded value counts as the probability of its interval, divided by the interval's width.
    """
    effort = checks.real(effort, "effort", 0, MAX_EFFORT)
    threads = Driver(threads, None, False).threads
    seeds = checks.generator(rng).integers(2**63, size=(2 * PAIRS, 4))
    refuse_improper(family, "the evidence")
    problem = Problem.of(data, family, process)
    problem.model.require_conjugacy("log_evidence")
    if from_data := set_by_data(family):
        warn(
            f"the prior came from the data ({', '.join(from_data)}), so this evidence uses them twice: it compares "
            "processes under this family, but to compare families state each prior in full"
        )
    directions = [True] * PAIRS + [False] * PAIRS
    jobs = [partial(run_pass, problem, effort, seed, rising) for seed, rising in zip(seeds, directions, strict=True)]
    estimates = np.reshape(run_jobs(jobs, threads), (2, PAIRS)) + problem.log_jacobian
    if not np.isfinite(estimates).all():
        raise ValueError("the prior is too vague for the evidence: its draws give the data no density")
    rising, falling = estimates.mean(axis=1)
    error = max(estimates.std(ddof=1) / math.sqrt(estimates.size), abs(falling - rising) / 2)
    return Evidence(float(estimates.mean()), float(error), from_data, estimates)
