"""Data, family and process together: all that the chains of one run share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpfast._common.saved import Saved
from dpfast._core.state import State
from dpfast._data.table import Schema, Table, as_table
from dpfast.families._base import Model, Rows, map_rows
from dpfast.families._default import bind_family
from dpfast.processes import DirichletProcess, Process

MAX_ROWS = 2**31 - 16
COPIED_BYTES = 2**26  # smaller data are copied, so that later changes to the user's array cannot reach a chain


@dataclass(frozen=True, eq=False)
class Problem(Saved):
    schema: Schema
    model: Model
    process: Process
    rows: Rows
    n_rows: int
    log_jacobian: float

    @classmethod
    def of(cls, data: Any, family: Any, process: Any) -> Problem:
        process = DirichletProcess() if process is None else process
        if not isinstance(process, Process):
            raise TypeError(f"process must be an instance such as dpfast.DirichletProcess(), not {process!r}")
        table = as_table(data)
        if table.n_rows > MAX_ROWS:
            raise ValueError(f"data has {table.n_rows:,} rows, and the limit is {MAX_ROWS:,}: pass a Dask array")
        return cls.reading(table, table.schema, bind_family(family, table), process)

    @classmethod
    def reading(cls, table: Table, schema: Schema, model: Model, process: Process) -> Problem:
        rows = map_rows(_own, model.encode(table))
        jacobian = model.log_jacobian(table)
        total = jacobian.sum() if isinstance(jacobian, np.ndarray) else jacobian * table.n_rows
        return cls(schema, model, process, rows, table.n_rows, float(total))

    def take(self, index: np.ndarray) -> Problem:
        """Return the problem on some of the rows. Its log densities are not in the user's units."""
        return replace(self, rows=map_rows(lambda part: part[index], self.rows), n_rows=len(index), log_jacobian=0.0)

    def state(self, labels: np.ndarray, rng: np.random.Generator, like: State | None = None) -> State:
        """Return a state with these compact labels, and with the hyperparameters of `like` or the initial ones."""
        latent = self.model.latent(self.rows, rng)
        kernel = self.model.kernel(self.rows, latent)
        if like is not None:
            kernel.set_hyper(like.family.get_hyper())
        values = self.process.initial() if like is None else (like.alpha, like.sigma)
        fitted = self.model.fitted(self.rows, labels, kernel.get_hyper(), rng)
        state = State(kernel, self.process, values, labels, rng, fitted)
        state.latent = latent
        return state


def _own(part: Any) -> Any:
    return np.array(part, order="C") if isinstance(part, np.ndarray) and part.nbytes <= COPIED_BYTES else part
