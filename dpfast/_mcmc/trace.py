"""The numbers that a chain records at every draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Trace:
    """What a chain records at each draw. Every attribute has shape (draws,)."""

    table: np.ndarray  # the columns of `Schedule.run`
    hypers: np.ndarray

    @property
    def n_clusters(self) -> np.ndarray:
        return self.table[..., 0].astype(np.int64)

    @property
    def entropy(self) -> np.ndarray:
        """The entropy of the clusters' shares of the rows, in nats."""
        return self.table[..., 1]

    @property
    def alpha(self) -> np.ndarray:
        return self.table[..., 2]

    @property
    def sigma(self) -> np.ndarray:
        """The process's discount: 0 for the Dirichlet process, and negative for finite mixtures."""
        return self.table[..., 3]

    @property
    def log_joint(self) -> np.ndarray:
        """log p(data, partition), given the hyperparameters and at the latent values."""
        return self.table[..., 4]

    @property
    def hyper_rows(self) -> np.ndarray:
        """The row of `hypers` that held at each draw."""
        return self.table[..., 5].astype(np.intp)

    @classmethod
    def joined(cls, traces: list[Trace]) -> Trace:
        if len(traces) == 1:
            return traces[0]
        table = np.concatenate([trace.table for trace in traces])
        hypers: list[np.ndarray] = []
        start = used = 0
        for trace in traces:
            repeats = int(bool(hypers) and np.array_equal(hypers[-1][-1:], trace.hypers[:1]))
            table[start : start + len(trace.table), 5] += used - repeats
            start, used = start + len(trace.table), used + len(trace.hypers) - repeats
            hypers += [trace.hypers[repeats:]] * (len(trace.hypers) > repeats)
        return cls(table, np.concatenate(hypers or [traces[0].hypers]))
