"""Leave-one-out predictive densities, without refitting.

For any part R of the state that leaves out row i, 1 / p(xᵢ | x₋ᵢ) is the posterior mean of 1 / p(xᵢ | R)
(Gelfand and Dey 1994). Here R is the other rows' partition and the hyperparameters, so that row i's own cluster
and all the parameters are integrated out. The new-cluster term then bounds the ratios, and they need no smoothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpfast._core import leave_out
from dpfast._core.stack import expand
from dpfast._mcmc.chain import Chain
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.run import own_state, restored
from dpfast._results.columns import decoded
from dpfast._results.draws import Draws
from dpfast._results.mixtures import CHUNK_CELLS
from dpfast.families._base import Rows, take

POINTS = 8  # in each rounding interval
FEWEST_STEPS = 6


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """How well each row is predicted from the others. Higher is better.

    Attributes
    ----------
    elpd : float
        The sum of `pointwise`.
    se : float
        Its standard error over rows. For two models, take that of the differences of `pointwise` instead.
    pointwise : ndarray of shape (n,)
        log p(xᵢ | the other rows), in the data's units. A rounded value counts by its interval's probability
        for each unit of width.
    """

    elpd: float
    se: float
    pointwise: np.ndarray

    def __repr__(self) -> str:
        return f"LeaveOneOut(elpd={self.elpd:.2f}, se={self.se:.2f})"


def leave_one_out(draws: Draws) -> LeaveOneOut:
    problem, family = draws.problem, draws.chains[0]._state.family
    has_latent = family.has_rounding or len(family.incomplete_rows)
    total, squares = np.full((2, problem.n_rows), -np.inf)
    count = 0
    for log_densities in _by_stepping(draws) if has_latent else _from_snapshots(draws):
        np.logaddexp(total, -log_densities, out=total)
        np.logaddexp(squares, -2 * log_densities, out=squares)
        count += 1
    # The logarithm of a mean falls short by half its relative variance, which adds up over many rows.
    relative_variance = (count * np.exp(squares - 2 * total) - 1) / max(count - 1, 1)
    pointwise = np.log(count) - total - relative_variance / 2 + problem.model.log_interval_shares(problem.rows)
    step = max(1, 8 * CHUNK_CELLS // len(problem.schema.names))
    for start in range(0, problem.n_rows if problem.log_jacobian else 0, step):
        table = decoded(problem.model, problem.schema, take(problem.rows, slice(start, start + step)))
        pointwise[start : start + step] += problem.model.log_jacobian(table)
    se = np.sqrt(problem.n_rows * pointwise.var(ddof=1)) if problem.n_rows > 1 else np.nan
    return LeaveOneOut(float(pointwise.sum()), float(se), pointwise)


def _openings(problem: Problem, counts: np.ndarray, alpha: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Return the last row's weight for a new cluster, beside K clusters and then beside K - 1."""
    others = np.stack([counts, counts - 1], axis=-1)
    possible = np.clip(others, 1, max(1, problem.n_rows - 1))
    log_new = problem.process.log_new(problem.n_rows, possible, alpha[..., np.newaxis], sigma[..., np.newaxis])
    return np.where(others > 0, np.exp(log_new), 1.0)


def _from_snapshots(draws: Draws) -> Iterator[np.ndarray]:
    problem, mixtures = draws.problem, draws.mixtures
    kernel, openings = (
        problem.model.kernel(problem.rows),
        _openings(problem, mixtures.counts, mixtures.alpha, mixtures.sigma),
    )
    for s, (key, snapshot, start) in enumerate(
        zip(draws.snapshot_keys, mixtures.snapshots, mixtures.starts, strict=True)
    ):
        kernel.set_hyper(snapshot.hyper)
        clusters = np.concatenate([mixtures.clusters[start : start + len(snapshot.sizes)], mixtures.empty[s : s + 1]])
        urn = leave_out.Urn(clusters, snapshot.sizes, snapshot.sigma, *openings[s])
        yield urn.in_place(kernel, draws.labels(key).astype(np.intc))
        kernel.check()


def _by_stepping(draws: Draws) -> Iterator[np.ndarray]:
    """A row leaves a cluster by its latent values, which snapshots do not keep. So copies of the chains go on."""
    steps = -(-max(FEWEST_STEPS, len(draws.snapshot_keys) // 4) // len(draws.chains))
    gap, rng = max(1, draws.n_clusters.shape[1] * draws.thin // (4 * steps)), np.random.default_rng(0)
    for original in draws.chains:
        chain = restored(own_state(original), draws.problem)
        for _ in range(steps):
            chain.step(gap)
            yield _at_latent(chain, rng)


def _at_latent(chain: Chain, rng: np.random.Generator) -> np.ndarray:
    """Score each row on what was observed of it.

    An interval's probability is estimated by the mean density at the chain's own latent value and at others
    drawn uniformly. With the chain's among them, the reciprocal of that mean has the right expectation.
    """
    problem, state = chain._problem, chain._state
    family, labels, hyper = state.family, state.labels(), state.family.get_hyper()
    statistics = np.vstack([state.statistics(), np.zeros(len(family.statistic_columns))])
    clusters = expand(family, statistics, hyper[np.newaxis], np.zeros(len(statistics), np.intp))
    openings = _openings(problem, *map(np.array, (state.n_clusters, state.alpha, state.sigma)))
    urn = leave_out.Urn(clusters, state.cluster_sizes(), state.sigma, *openings)
    if family.has_rounding:
        result, index, points = np.empty(problem.n_rows), np.arange(problem.n_rows), POINTS
    else:
        result, index, points = urn.in_place(family, labels), family.incomplete_rows, 1
    step = max(1, CHUNK_CELLS // (points * len(problem.schema.names)))
    for start in range(0, len(index), step):
        part = index[start : start + step]
        rows = take(problem.rows, part.repeat(points))
        latent = problem.model.latent(rows, rng)
        _overwrite(latent, state.latent, part, points)
        probe = problem.model.kernel(rows, latent)
        probe.set_hyper(hyper)
        result[part] = urn.by_removal(family, part.astype(np.intc), labels[part], probe, points)
    return result


def _overwrite(latent: Rows, own: Rows, index: np.ndarray, stride: int) -> None:
    """Put the chain's own latent rows first in each run. Sparse data keep theirs by entry, and are never rounded."""
    if isinstance(latent, tuple):
        for block, own_block in zip(latent, own, strict=True):
            _overwrite(block, own_block, index, stride)
    elif np.ndim(latent) == 2:
        latent[::stride] = own[index]
