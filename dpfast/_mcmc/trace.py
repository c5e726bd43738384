"""The numbers that a chain records at every draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dpfast._core.state import State

TRACE_COLUMNS = "n_clusters", "entropy", "alpha", "sigma", "log_joint", "hyper_row"


def trace_row(state: State, log_jacobian: float, hyper_row: int) -> np.ndarray:
    """Return a row of `Trace.table`, for a state that no `Schedule` runs."""
    row = np.append(state.traced(), hyper_row)
    row[TRACE_COLUMNS.index("log_joint")] += log_jacobian
    return row


@dataclass(frozen=True, eq=False)
class Trace:
    """What a chain records at each draw. Every attribute has shape (draws,)."""

    table: np.ndarray  # its columns are TRACE_COLUMNS
    hypers: np.ndarray
    stratum_alpha: np.ndarray | None = None  # the strata's concentration, in a record of a run that has them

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
            if len(trace.hypers) > repeats:
                hypers.append(trace.hypers[repeats:])
        alphas = [trace.stratum_alpha for trace in traces if trace.stratum_alpha is not None]
        return cls(table, np.concatenate(hypers or [traces[0].hypers]), np.concatenate(alphas) if alphas else None)
