"""The draws of one chain, in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from dpfast._chain import Chain, Trace

PARTITION_BYTES = 2**28  # over all chains, by default
SNAPSHOT_BYTES = 2**27


def stride_for(draws: int, most: int) -> int:
    """Return the least power of two at which draws 0, stride, 2 stride, ... number at most `most`."""
    return 1 << (max(1, -(-draws // most)) - 1).bit_length()


def label_type(n_clusters: int) -> np.dtype:
    return np.min_scalar_type(-n_clusters)


@dataclass(eq=False)
class Record:
    """A trace of every draw, and partitions and snapshots by draw number at strides that double as they fill.

    A snapshot is the clusters' sizes and statistics, in the order of that draw's labels. Latent values are in
    those statistics, so a partition alone could not give them back. Every snapshot has its partition.
    """

    max_partitions: int
    max_snapshots: int
    traces: list[Trace] = field(default_factory=list)
    partitions: dict[int, np.ndarray] = field(default_factory=dict)
    snapshots: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def sized_for(cls, chains: list[Chain], keep: int | None) -> Record:
        state = max((chain._state for chain in chains), key=lambda state: state.n_clusters)
        room = state.n_clusters + 8
        keep = keep or max(4, PARTITION_BYTES // (len(chains) * (state.n_rows * label_type(room).itemsize + 200)))
        snapshot = 8 * room * (len(state.family.statistic_columns) + 1) + 400
        return cls(keep, min(keep, max(8, SNAPSHOT_BYTES // (len(chains) * snapshot))))

    @property
    def trace(self) -> Trace:
        self.traces = [Trace.joined(self.traces)]
        return self.traces[0]

    @property
    def n_draws(self) -> int:
        return sum(len(trace.table) for trace in self.traces)

    def blank(self) -> Record:
        return Record(self.max_partitions, self.max_snapshots)

    def fill(self, chain: Chain, start: int, count: int, thin: int) -> None:
        """Run the chain through draws start..start + count - 1, keeping those that a record so long would."""
        end, state = start + count, chain._state
        stride, snapshot_stride = stride_for(end, self.max_partitions), stride_for(end, self.max_snapshots)
        for kept in range(-(-start // stride) * stride, end, stride):
            self.traces.append(chain._run(kept + 1 - start, thin))
            if state.stopping:
                return
            start = kept + 1
            self.partitions[kept] = labels = np.empty(state.n_rows, label_type(state.n_clusters))
            state.write_labels(labels)
            if kept % snapshot_stride == 0:
                self.snapshots[kept] = state.cluster_sizes(), state.statistics()
        if start < end:
            self.traces.append(chain._run(end - start, thin))
        self.traces = [self.trace]

    def followed_by(self, later: Record) -> Record:
        both = self.blank()
        both.traces = self.traces + later.traces
        stride = stride_for(both.n_draws, self.max_partitions)
        both.partitions = {at: kept for at, kept in (self.partitions | later.partitions).items() if at % stride == 0}
        stride = stride_for(both.n_draws, self.max_snapshots)
        both.snapshots = {at: kept for at, kept in (self.snapshots | later.snapshots).items() if at % stride == 0}
        return both
