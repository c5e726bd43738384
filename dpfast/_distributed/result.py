"""The posterior of a Dask array: answers from the snapshots, lazy where they have an entry for each row."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from copy import copy
from functools import cached_property, partial
from typing import Any, NoReturn, Self
from uuid import uuid4

import dask
import numpy as np

from dpfast._common import checks
from dpfast._data.table import Table
from dpfast._distributed import estimate, subsample
from dpfast._distributed.blocks import checked_array, renumbered
from dpfast._distributed.run import DistributedRun
from dpfast._mcmc.run import Driver
from dpfast._results.clustering import Clustering, Matching
from dpfast._results.mixtures import Mixtures
from dpfast._results.posterior import Posterior
from dpfast.partitions import Loss


def _refuse(name: str, reason: str = "no draw's labels are kept", advice: str = "") -> NoReturn:
    advice = advice or "sample a subset of the rows that fits on one machine"
    raise NotImplementedError(f"{name} is not available for a Dask array, since {reason}: {advice}")


class DistributedPosterior(Posterior):
    """A `Posterior` whose rows and labels stayed on the workers.

    `log_density`, `predict` and `predict_proba` of a Dask array are lazy Dask arrays.
    """

    _run: Any  # a DistributedRun

    def clustering(self, loss: Loss = "vi") -> Any:
        """Estimate the partition of least expected loss on a sample of the rows, and extend it to them all."""
        return self._clustering(loss, lambda: DistributedClustering(self._run, self._mixtures, loss))

    def log_density(self, x: Any) -> Any:
        if not dask.is_dask_collection(x):
            return super().log_density(x)
        return _lazily(self._mixtures.log_density, x, self._mixtures, float)

    def predict(self, x: Any, loss: Loss = "vi") -> Any:
        return self.clustering(loss)._labels(x) if dask.is_dask_collection(x) else super().predict(x, loss)

    def predict_proba(self, x: Any, loss: Loss = "vi") -> Any:
        return self.clustering(loss)._chances(x) if dask.is_dask_collection(x) else super().predict_proba(x, loss)

    def sample_predictive(self, n: int = 1, *, rng: Any = None) -> Any:
        if self.family.given:
            _refuse("sample_predictive", "it would resample the covariates", "use predict_response(x)")
        return super().sample_predictive(n, rng=rng)

    def impute(self, x: Any = None, level: float = 0.95) -> Any:
        if x is None or dask.is_dask_collection(x):
            _refuse("impute", "it returns all the rows", "pass the incomplete ones as a NumPy array, to impute(x)")
        return super().impute(x, level)

    def extend(
        self, draws: int, *, threads: int | None = None, executor: Executor | None = None, progress: bool | None = None
    ) -> Self:
        if executor is not None:
            raise ValueError("executor cannot be used with a Dask array: the chains run on the client that holds it")
        shown, run = Driver(threads, None, progress).progress, copy(self._run)
        vars(run).update(vars(self._run))  # with the cluster, which a copy leaves behind as a pickle does
        try:
            run.advance(checks.integer(draws, "draws"), threads, shown)
        finally:
            Posterior.__init__(self, run)
        return self

    @property
    def partitions(self) -> NoReturn:
        _refuse("partitions", advice="use clustering().labels, or clustering().probabilities")

    def similarity(self, rows: Any = None) -> NoReturn:
        _refuse("similarity")

    def credible_ball(self, level: float = 0.95, loss: Loss = "vi") -> NoReturn:
        _refuse("credible_ball")

    def loo(self) -> NoReturn:
        _refuse("loo", advice="use log_density on rows that were held out")

    def save(self, path: Any) -> NoReturn:
        _refuse("save", "the file would hold the rows", "call clustering() and summary(), then pickle the result")


class DistributedClustering(Clustering):
    """A `Clustering` in which each row has its likeliest cluster. `labels` and `probabilities` are Dask arrays."""

    def __init__(self, run: DistributedRun, mixtures: Mixtures, loss: Loss) -> None:
        self._run, self._fitted = run, mixtures
        if loss not in run.estimates:
            run.estimates[loss] = _estimated(run, mixtures, loss)
        self._matched, self.sizes = run.estimates[loss]
        self.sizes.flags.writeable = False

    @cached_property
    def labels(self) -> Any:  # type: ignore[override]
        return self._labels(self._run.blocks.array)

    @cached_property
    def probabilities(self) -> Any:
        return self._chances(self._run.blocks.array)

    @property
    def expected_loss(self) -> NoReturn:
        _refuse("expected_loss")

    @property
    def _mixtures(self) -> Mixtures:
        return self._fitted

    @property
    def _matching(self) -> Matching:
        return self._matched

    def _labels(self, x: Any) -> Any:
        return _lazily(partial(_likeliest, self._fitted, self._matched.owners), x, self._fitted, np.intp)

    def _chances(self, x: Any) -> Any:
        return _lazily(partial(_chances, self._fitted, self._matched.owners), x, self._fitted, float, self.n_clusters)


def _estimated(run: DistributedRun, mixtures: Mixtures, loss: Loss) -> tuple[Matching, np.ndarray]:
    """Return the matching and the clusters' sizes over all the rows, the largest first."""
    blocks = run.blocks
    sample = blocks.on_worker(subsample.joined, blocks.each(estimate.probe, run.problem, mixtures.snapshots[-1]))
    shared = blocks.on_worker(lambda: mixtures)  # so that it is sent once, and not with every block's task
    owners, pooled, statistics = blocks.on_worker(estimate.matching, sample, shared, loss).result()
    sizes = np.sum(blocks.client.gather(blocks.each(_sizes, shared, owners)), axis=0)
    order = np.argsort(-sizes, kind="stable")
    return Matching(np.argsort(order)[owners], pooled, statistics[order]), sizes[order]


def _sizes(values: np.ndarray, rows: range, mixtures: Mixtures, owners: np.ndarray) -> np.ndarray:
    return np.bincount(_likeliest(mixtures, owners, mixtures.schema.match(values)), minlength=owners.max() + 1)


def _likeliest(mixtures: Mixtures, owners: np.ndarray, table: Table) -> np.ndarray:
    return np.concatenate([part.argmax(axis=1) for _, part in mixtures.memberships(table, owners, owners.max() + 1)])


def _chances(mixtures: Mixtures, owners: np.ndarray, table: Table) -> np.ndarray:
    return np.concatenate([part for _, part in mixtures.memberships(table, owners, owners.max() + 1)])


def _lazily(answer: Callable[[Table], np.ndarray], x: Any, mixtures: Mixtures, dtype: Any, *width: int) -> Any:
    """Map an answer over the chunks of a Dask array. It has one value for each row, or `width` of them."""
    x, schema = checked_array(x, "x"), mixtures.schema
    x = x[:, np.newaxis] if x.ndim == 1 else x
    if x.shape[1] != len(schema.names):
        raise ValueError(f"x must have {len(schema.names)} columns, as the model's data had, not {x.shape[1]}")
    starts = np.cumsum([0, *x.chunks[0]])

    def of_chunk(values: np.ndarray, block_id: tuple[int, ...] = (0,)) -> np.ndarray:
        if not len(values):
            return np.empty((0, *width), dtype)
        start = starts[block_id[0]]
        with renumbered(_InChunk(block_id[0]) if np.isnan(start) else range(int(start), int(start) + len(values))):
            return answer(schema.match(values))

    shape = {"chunks": (x.chunks[0], width)} if width else {"drop_axis": 1}
    return x.map_blocks(of_chunk, name=f"dpfast-{uuid4().hex}", meta=np.empty((0, *width), dtype), **shape)


class _InChunk:
    """Names rows where the sizes of the chunks before theirs are unknown."""

    def __init__(self, chunk: int) -> None:
        self.chunk = chunk

    def __getitem__(self, row: int) -> str:
        return f"{row} of chunk {self.chunk}"
