"""The groups and components of a Dask array. They are found on the workers, and can outlive them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn
from uuid import uuid4

import numpy as np

from dpfast._data.table import Table
from dpfast._distributed import estimate, subsample
from dpfast._distributed.blocks import checked_array, renumbered
from dpfast._distributed.run import DistributedRun
from dpfast._io.storage import require
from dpfast._results.clustering import Clustering
from dpfast._results.convergence import Assessment
from dpfast._results.draws import Draws
from dpfast._results.findings import Answer, Level
from dpfast._results.groups import Grouping, JoinTree
from dpfast._results.interval import read_only
from dpfast._results.matching import Matching
from dpfast._results.membership import ScoredRows
from dpfast._results.mixtures import Mixtures
from dpfast._results.sampled import SampledFindings
from dpfast.partitions import Loss


def refuse(name: str, reason: str = "no draw's labels are kept", advice: str = "") -> NoReturn:
    advice = advice or "sample a subset of the rows that fits on one machine"
    raise NotImplementedError(f"{name} is not available for a Dask array, since {reason}: {advice}")


class DistributedFindings(SampledFindings):
    def __init__(self, run: DistributedRun) -> None:
        super().__init__(Draws(run))  # type: ignore[arg-type]
        self.run = run

    @property
    def rows(self) -> NoReturn:
        refuse("this", "the rows stay on the workers")

    def ask(self, question: Callable[..., Answer], *arguments: Any) -> Answer:
        return self.run.blocks.on_worker(question, self._probe, *arguments).result()

    def share_draws(self) -> np.ndarray:
        return self._snapshot_shares()

    def find_all(self) -> None:
        """Work out all that the usual answers need of the rows, while those are at hand."""
        self.at_level("groups")
        _ = self.tree, self.n_groups, self.assessment

    def found(self) -> dict[str, Any]:
        """Return what has been worked out from the rows so far, as plain values."""
        known = vars(self)  # which holds a cached property only once it has been computed
        groups: Any = self.clusterings.get("groups")
        return {
            "own_groups": None if groups is None else groups.own_groups,
            "snapshots": np.array(self.draws.grouped_keys),
            "clusterings": [(key, one.matching._asdict(), one.sizes) for key, one in list(self.clusterings.items())],
            "tree": (self.tree.linkage, float(self.tree.cut)) if "tree" in known else None,
            "n_groups": known.get("n_groups"),
            "assessment": vars(self.assessment) if "assessment" in known else None,
        }

    def restore(self, found: dict[str, Any]) -> None:
        """Take up what `found` returned."""
        self.draws.grouped_keys = [(chain, draw) for chain, draw in found["snapshots"].tolist()]
        mixtures = self.draws.grouped
        for key, fields, sizes in found["clusterings"]:
            owners, pooled, n_clusters, _ = matching = Matching(**fields)
            require(owners.shape == pooled.shape == mixtures.sizes.shape and pooled.dtype == bool, "groups")
            require(sizes.shape == (n_clusters,) and np.array_equal(np.unique(owners), range(n_clusters)), "groups")
            own_groups = found.get("own_groups") if key == "groups" else None
            require(own_groups is None or np.all(own_groups < mixtures.counts[mixtures.mixture_of]), "groups")
            self.clusterings[key] = DistributedClustering(self.run, mixtures, matching, sizes, own_groups)
        if found["tree"] is not None:
            self.tree = JoinTree(*found["tree"])
        if found["n_groups"] is not None:
            self.n_groups = found["n_groups"]
        if (assessment := found["assessment"]) is not None:
            self.assessment = Assessment(**assessment)

    @cached_property
    def _sent_mixtures(self) -> Any:
        """A future, so that they are sent once, and not with every block's task."""
        mixtures = self.draws.grouped
        return self.run.blocks.on_worker(lambda: mixtures)

    @cached_property
    def _probe(self) -> Any:
        blocks = self.run.blocks
        sample = blocks.on_worker(subsample.joined, blocks.each(estimate.probe_part, self._sent_mixtures))
        return blocks.on_worker(estimate.probe, sample, self._sent_mixtures)

    def _clustering_of(self, grouping: Grouping, level: Level) -> Clustering:
        own_groups = self.ask(ScoredRows.own_groups) if level == "groups" else None
        return self._counted(self.ask(estimate.matching_of, grouping, level), own_groups)

    def _least_loss(self, loss: Loss) -> Clustering:
        return self._counted(self.ask(estimate.least_loss, loss))

    def _counted(self, matching: Matching, own_groups: np.ndarray | None = None) -> Clustering:
        """Count each cluster's rows in the whole array, and number the clusters by size."""
        blocks = self.run.blocks
        sizes = np.sum(blocks.client.gather(blocks.each(estimate.block_sizes, self._sent_mixtures, matching)), axis=0)
        ranks = matching.ranks(sizes, np.arange(len(sizes)))
        return DistributedClustering(
            self.run, self.draws.grouped, matching.renumbered(ranks), sizes[np.argsort(ranks)], own_groups
        )


class DistributedClustering(Clustering):
    """A `Clustering` whose `labels`, `outliers` and `probabilities` are Dask arrays."""

    def __init__(
        self,
        run: DistributedRun,
        mixtures: Mixtures,
        matching: Matching,
        sizes: np.ndarray,
        own_groups: np.ndarray | None,
    ) -> None:
        self._run, self.mixtures, self.matching, self.sizes = run, mixtures, matching, read_only(sizes)
        self.own_groups = own_groups

    @property
    def labels(self) -> Any:
        return self.labels_of(self._run.blocks.array)

    @property
    def probabilities(self) -> Any:
        return self.probabilities_of(self._run.blocks.array)

    @property
    def expected_loss(self) -> NoReturn:
        refuse("expected_loss")

    def labels_of(self, x: Any) -> Any:
        return self._lazily(ScoredRows.likeliest, x, np.intp)

    def probabilities_of(self, x: Any) -> Any:
        return self._lazily(ScoredRows.probabilities, x, float, self.n_clusters)

    def _own_groups(self) -> np.ndarray | None:
        return self.own_groups

    def _lazily(self, method: Callable[[ScoredRows, Matching], np.ndarray], x: Any, dtype: Any, *width: int) -> Any:
        mixtures, matching = self.mixtures, self.matching

        def answer(table: Table) -> np.ndarray:
            return method(ScoredRows(mixtures, mixtures.model.encode(table)), matching)

        return lazily(answer, x, mixtures, dtype, *width)


def lazily(answer: Callable[[Table], np.ndarray], x: Any, mixtures: Mixtures, dtype: Any, *width: int) -> Any:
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
