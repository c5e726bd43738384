"""A run as a tree that `archive` can write, and the checks that a tree must pass to become a run again."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._io import archive
from dpfast._mcmc.chain import Chain
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.record import Record
from dpfast._mcmc.run import Run, own_state, restored
from dpfast._mcmc.schedule import checked_moves


def save(run: Run, path: str | os.PathLike[str]) -> None:
    tree = {
        "problem": run.problem,
        "thin": run.thin,
        "settings": run.settings,
        "chains": [own_state(chain) for chain in run.chains],
        "records": [record.__getstate__() for record in run.records],
    }
    archive.write(path, tree)


def load(path: str | os.PathLike[str]) -> Run:
    """Read a run. Importing dpfast has defined every class that the file can name, bar the user's own."""
    return archive.read(path, _run)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit the rest")


def _run(tree: Any) -> Run:
    problem = tree["problem"]
    _require(isinstance(problem, Problem) and set(problem.model.kinds) <= set(problem.schema.names), "columns")
    _require(isinstance(problem.log_jacobian, float), "units")
    _require(len(tree["chains"]) == len(tree["records"]) > 0, "chains")
    chains = [_chain(state, problem) for state in tree["chains"]]
    records = [_record(saved, chains[0]) for saved in tree["records"]]
    _require(len({(record.n_draws, record.max_partitions, record.max_snapshots) for record in records}) == 1, "draws")
    return Run(chains, checks.integer(tree["thin"], "thin", 1), records, dict(tree["settings"]))


def _chain(state: dict[str, Any], problem: Problem) -> Chain:
    """Compiled code trusts a chain's state, so check it against the data before the first step."""
    labels, tuning, n = state["labels"], state["tuning"], problem.n_rows
    _require(labels.shape == (n,) and 0 <= labels.min() <= labels.max() < n, "labels")
    for name, value in vars(tuning).items():
        if name.endswith("chances"):
            _require(value is None or (value.shape, value.dtype) == ((n,), np.uint8), "visit probabilities")
            continue
        _require(0 <= value < 2**31, "tuned settings")
        if name == "rounds" or name.endswith(("_period", "_spacing")):
            checks.integer(value, name, 1)
    checks.integer(state["clock"], "clock", 0, 2**62)
    checked_moves(state["moves"])
    _require(np.isfinite(state["hyper"]).all() and np.isfinite(state["values"]).all(), "hyperparameters")

    fresh = restored(state | {"statistics": None}, problem)._state
    _require(fresh.family.n_hyper == len(state["hyper"]), "hyperparameters")
    saved, counted = state["statistics"], fresh.statistics()
    tolerance = 1e-5 * (1 + np.abs(counted).max(initial=0))
    _require(saved.shape == counted.shape and np.isfinite(saved).all(), "cluster statistics")
    _require(not fresh.family.is_conjugate or np.abs(saved - counted).max(initial=0) <= tolerance, "cluster statistics")
    _require(not np.isnan(fresh.log_joint()), "values")
    return restored(state, problem)


def _record(saved: dict[str, Any], chain: Chain) -> Record:
    record = Record.__new__(Record)
    record.__setstate__(saved)
    checks.integer(record.max_snapshots, "max_snapshots", 1, checks.integer(record.max_partitions, "keep", 1))
    draws, n, family = record.n_draws, chain._problem.n_rows, chain._state.family
    for kept, stride in zip((list(record.partitions), list(record.snapshots)), record.strides(draws), strict=True):
        _require(kept == list(range(0, draws, stride)), "kept draws")
    if not draws:
        return record

    trace = record.trace
    _require(trace.table.shape == (draws, 6) and trace.hypers.shape[1:] == (family.n_hyper,), "traces")
    _require(trace.table.dtype == trace.hypers.dtype == np.float64 and not np.isnan(trace.table).any(), "traces")
    _require(1 <= trace.table[:, 0].min() <= trace.table[:, 0].max() <= n, "traces")
    _require(0 <= trace.table[:, 5].min() <= trace.table[:, 5].max() < len(trace.hypers), "traces")
    _require(np.isfinite(trace.hypers).all(), "traces")

    partitions, n_clusters = saved["partitions"], trace.n_clusters
    _require(partitions.dtype.kind == "i" and partitions.shape[1:] == (n,) and partitions.min() == 0, "partitions")
    _require(np.array_equal(partitions.max(axis=1), n_clusters[saved["partition_draws"]] - 1), "partitions")

    sizes, statistics, counts = saved["sizes"], saved["statistics"], n_clusters[saved["snapshot_draws"]]
    ends = np.cumsum(counts)
    _require(np.array_equal(saved["snapshot_ends"], ends) and sizes.shape == (ends[-1],), "snapshots")
    _require(sizes.dtype == np.int64 and sizes.min() > 0, "snapshots")
    _require(np.all(np.add.reduceat(sizes, ends - counts) == n), "snapshots")
    _require(statistics.shape == (len(sizes), len(family.statistic_columns)), "snapshots")
    _require(statistics.dtype == np.float64 and np.isfinite(statistics).all(), "snapshots")
    return record
