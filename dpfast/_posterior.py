"""The result of sampling."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dpfast._record import label_type
from dpfast._run import Run


class Posterior:
    """Draws from the posterior of a mixture, and the answers that follow from them."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def _stacked(self, name: str) -> np.ndarray:
        return np.stack([getattr(record.trace, name) for record in self._run.records])

    @property
    def n_clusters(self) -> np.ndarray:
        return self._stacked("n_clusters")

    @property
    def entropy(self) -> np.ndarray:
        return self._stacked("entropy")

    @property
    def alpha(self) -> np.ndarray:
        return self._stacked("alpha")

    @property
    def log_joint(self) -> np.ndarray:
        return self._stacked("log_joint")

    @cached_property
    def partitions(self) -> np.ndarray:
        """The kept partitions, (chains, kept, n), in the narrowest integer type. Labels are arbitrary."""
        records = self._run.records
        kept = list(records[0].partitions)
        shape = len(records), len(kept), self._run.chains[0]._problem.n_rows
        stack = np.empty(shape, label_type(int(self.n_clusters[:, kept].max())))
        for record, rows in zip(records, stack, strict=True):
            for draw, row in zip(kept, rows, strict=True):
                row[:] = record.partitions[draw]
                record.partitions[draw] = row  # so that memory holds each partition once
        return stack
