"""Which mixtures answer for each row, where a fit has strata."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dpfast._data.column import Column
from dpfast._data.design import strata_of
from dpfast._results.clustering import Clustering
from dpfast._results.findings import Findings
from dpfast._results.given import Given, labels_of, read_given
from dpfast._results.mixtures import Mixtures

STRATUM = "stratum"  # the key in `given`, where `by` was an array and so has no name

Sets = Iterator[tuple[np.ndarray, Mixtures]]


def given_of(findings: Findings, given: Any, x: Any = None) -> Given:
    """Read `given`. If it names no strata, the rows `x` may bring their own."""
    schema, strata = findings.problem.schema, findings.problem.design.strata
    if strata is None:
        return read_given(given, schema)
    rows = read_given(given, schema, STRATUM if strata.column is None else strata.column)
    if strata.column in labels_of(x) and (own := strata_of(x, strata.column, schema)) is not None:
        return rows.in_strata(Column(own.codes, labels=own.labels))
    return rows


def strata_only(findings: Findings, given: Any, x: Any = None) -> Column | None:
    rows = given_of(findings, given, x)
    if rows.columns:
        raise ValueError("given takes only strata here: values of other columns go to density, cdf, quantile or mean")
    return rows.strata


def one_stratum(findings: Findings, strata: Column | None) -> Mixtures:
    if strata is not None and len(strata.values) > 1:
        raise ValueError(f"given must be one stratum here, and has {len(strata.values):,} rows")
    return next(by_stratum(findings, strata, 1))[1]


def by_stratum(findings: Findings, strata: Column | None, n_rows: int, clustering: Clustering | None = None) -> Sets:
    """Yield each stratum's rows, and its mixtures. `strata` has one label, or one for each row."""
    if strata is None:
        yield np.arange(n_rows), (clustering or findings).mixtures
        return
    if len(strata.values) not in (1, n_rows):
        raise ValueError(f"given has {len(strata.values):,} strata for {n_rows:,} rows: give one, or one for each row")
    labels, codes = strata.factors
    codes = np.broadcast_to(codes, n_rows)
    sets = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    for label, rows in zip(labels, sets, strict=True):
        yield rows, findings.for_stratum(label, clustering)
