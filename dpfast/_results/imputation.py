"""Missing values: draw them many times, and summarise the draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from dpfast._data.column import Level, Name, ascending
from dpfast._data.table import Schema
from dpfast._results.draws import Draws
from dpfast._results.interval import ends, fewest_draws
from dpfast._results.mixtures import CHUNK_CELLS, Mixtures, spread
from dpfast.families._base import Model, Rows, take

EFFORT_VALUES = 2**20  # drawn for all incomplete rows together, unless an interval needs more: some 50 ms of work
MOST_DRAWS = 4000  # of one cell: its mean's Monte Carlo error is then under 2% of its deviation
DRAWS_OF_NEW_ROWS = 400  # the same for any number of rows, so that no row's result depends on the others
FEWEST_MIXTURES = 8  # whose parameters are drawn for new rows: a fit so large as to afford no more varies little

Columns = dict[Name, np.ndarray]
# Given the indices of some rows, yield runs of them with each column's draws, of shape (rows, draws).
Completer = Callable[[np.ndarray], Iterator[tuple[np.ndarray, Columns]]]


class _Tally:
    """How often each category was drawn for each missing cell of a column.

    Only the pairs of a cell and a category that were drawn are kept, so the size does not grow with the categories.
    """

    def __init__(self, n_cells: int, levels: tuple[Level, ...] | None) -> None:
        self._n_cells = n_cells
        self._levels = levels  # a family that lists none has those that it draws
        self._codes = {level: code for code, level in enumerate(levels or ())}
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]] = []
        self._n_draws = 1

    def add(self, cells: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Count the draws, a row of them for each of `cells`, and return each cell's likeliest category."""
        items = draws.ravel().tolist()
        if self._levels is None:
            for item in dict.fromkeys(items):
                self._codes.setdefault(item, len(self._codes))
        codes = np.fromiter(map(self._codes.__getitem__, items), np.int32, len(items)).reshape(draws.shape)
        codes.sort(axis=1)
        self._n_draws = draws.shape[1]

        # In a sorted row, each category's draws form one run.
        starts_run = np.ones(codes.shape, bool)
        starts_run[:, 1:] = codes[:, 1:] != codes[:, :-1]
        counts = np.diff(np.flatnonzero(starts_run), append=codes.size).astype(np.min_scalar_type(self._n_draws))
        drawn = codes[starts_run].astype(np.min_scalar_type(len(self._codes)))
        self._parts.append((cells, starts_run.sum(axis=1), drawn, counts))

        run_lengths = np.zeros(codes.shape, counts.dtype)
        run_lengths[starts_run] = counts
        likeliest = codes[np.arange(len(codes)), run_lengths.argmax(axis=1)]
        return np.array(list(self._codes), object)[likeliest]

    def shares(self) -> dict[Level, np.ndarray]:
        """Return each category's share of the draws in every cell."""
        shares = np.zeros((len(self._codes), self._n_cells))
        for cells, n_runs, drawn, counts in self._parts:
            shares[drawn, cells.repeat(n_runs)] = counts / self._n_draws
        return {level: shares[self._codes[level]] for level in self._levels or sorted(self._codes, key=ascending)}


@dataclass(frozen=True, eq=False)
class Imputation:
    """Copies of the rows with their holes filled. Observed cells are as they were.

    Attributes
    ----------
    data : array or data frame
        With the posterior mean for a continuous value, its nearest whole number for a count, and the
        likeliest category.
    mean, lower, upper : array or data frame
        With the posterior means, and the ends of the credible intervals. Categories are as in `data`.
    missing : ndarray of bool, shape (n, d)
    probabilities : dict
        ``probabilities[column][category]`` has an entry for each missing cell of that column, in order. It is
        built when first read, and takes 8 bytes for each pair of a missing cell and a category.
    """

    data: Any
    mean: Any = field(repr=False)
    lower: Any = field(repr=False)
    upper: Any = field(repr=False)
    missing: np.ndarray = field(repr=False)
    _tallies: dict[Any, _Tally] = field(repr=False)

    @cached_property
    def probabilities(self) -> dict[Any, dict[Any, np.ndarray]]:
        return {column: tally.shares() for column, tally in self._tallies.items()}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)


def impute_fitted(draws: Draws, level: float) -> Imputation:
    """Draw each row's missing values from parameters drawn for the cluster that it is in."""
    problem, mixtures, rng = draws.problem, draws.mixtures, np.random.default_rng(0)

    def complete(index: np.ndarray) -> Iterator[tuple[np.ndarray, Columns]]:
        mixtures.require_parameters("impute")
        most = min(EFFORT_VALUES // (len(index) * len(problem.model.kinds)), MOST_DRAWS)
        chosen = spread(len(mixtures), mixtures.affordable(0, fewest_draws(level), most))
        counts = mixtures.counts[chosen]
        starts = counts.cumsum() - counts
        atoms = mixtures.draw(np.arange(counts.sum()) + np.repeat(mixtures.starts[chosen] - starts, counts), rng)
        step = max(1, 4 * CHUNK_CELLS // (len(chosen) * len(problem.model.kinds)))
        for part in np.split(index, range(step, len(index), step)):
            labels = np.array([draws.labels(key)[part] for key in draws.snapshot_keys])[chosen].T + starts
            yield part, _simulate(problem.model, problem.rows, part, atoms, labels, rng)

    def fill(columns: Columns) -> Any:
        return problem.schema.build(observed | columns, fitted_rows=True)

    observed = _ordered(problem.model.decode(problem.rows), problem.schema.names)
    return _summarise(problem.model, problem.schema, observed, complete, fill, level)


def impute_new(mixtures: Mixtures, x: Any, level: float) -> Imputation:
    """Weigh parameters drawn for many clusters by each row's observed values, and draw the others from them."""
    model, table = mixtures.model, mixtures.schema.match(x)
    rows, count = model.encode(table), max(fewest_draws(level), DRAWS_OF_NEW_ROWS)

    def complete(index: np.ndarray) -> Iterator[tuple[np.ndarray, Columns]]:
        mixtures.require_parameters("impute")
        rng = np.random.default_rng(0)
        atoms, weights = mixtures.atoms(mixtures.affordable(model.costs.refresh, FEWEST_MIXTURES, count), rng)
        positions, start = (np.arange(count) + rng.random(count)) / count, rng.bit_generator.state
        step = max(1, CHUNK_CELLS // max(len(atoms), count * len(model.kinds)))
        for part in np.split(index, range(step, len(index), step)):
            masses = mixtures.reweighted(take(rows, part), atoms, weights).cumsum(axis=1)
            each = []
            for row, mass in zip(part[:, np.newaxis], masses, strict=True):
                rng.bit_generator.state = start  # so that a row's result does not depend on the rows before it
                each.append(_simulate(model, rows, row, atoms, mass.searchsorted([positions * mass[-1]]), rng))
            yield part, {name: np.concatenate([columns[name] for columns in each]) for name in each[0]}

    observed = _ordered(model.decode(rows), table.names)
    for name in observed:
        if model.kinds[name] == "category":  # decoding would lose those that the data did not have
            column = table.column(name)
            observed[name] = np.where(column.missing, np.array(None), column.decoded())
    return _summarise(model, mixtures.schema, observed, complete, partial(table.filled, fitted=mixtures.schema), level)


def _ordered(columns: Columns, names: tuple[Name, ...]) -> Columns:
    return {name: columns[name] for name in names if name in columns}


def _simulate(
    model: Model, rows: Rows, index: np.ndarray, atoms: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Columns:
    """Complete row `index[i]` once from each of `atoms[labels[i]]`."""
    used, codes = np.unique(labels.ravel(), return_inverse=True) if labels.size < len(atoms) else (..., labels.ravel())
    columns = model.simulate(take(rows, index.repeat(labels.shape[1])), atoms[used], codes, rng, fresh=False)
    return {name: values.reshape(labels.shape) for name, values in columns.items()}


def _summarise(
    model: Model, schema: Schema, observed: Columns, complete: Completer, fill: Callable[[Columns], Any], level: float
) -> Imputation:
    kinds, categories = model.kinds, model.categories
    holes = {name: _is_missing(values) for name, values in observed.items()}
    missing = np.column_stack(list(holes.values()))
    rows_with_holes = {name: np.flatnonzero(holes[name]) for name in observed if holes[name].any()}

    numbers: Columns = {}  # each with four rows, for `data`, `mean`, `lower` and `upper`
    likeliest: Columns = {}
    tallies: dict[Name, _Tally] = {}
    for name, rows in rows_with_holes.items():
        if kinds[name] == "category":
            likeliest[name] = observed[name].copy()
            tallies[name] = _Tally(len(rows), categories.get(name))
        else:
            numbers[name] = np.tile(observed[name].astype(float), (4, 1))

    for part, columns in complete(np.flatnonzero(missing.any(axis=1))) if rows_with_holes else ():
        for name, rows in rows_with_holes.items():
            is_hole = holes[name][part]
            at, draws = part[is_hole], columns[name][is_hole]
            if name in tallies:
                likeliest[name][at] = tallies[name].add(rows.searchsorted(at), draws)
            else:
                numbers[name][:, at] = _estimates(draws, level, whole=kinds[name] == "count")

    data, mean, lower, upper = (
        fill({name: values.copy() for name, values in likeliest.items()} | {name: numbers[name][i] for name in numbers})
        for i in range(4)
    )
    label_of = dict(zip(schema.names, schema.column_labels() if schema.named else schema.names, strict=True))
    return Imputation(data, mean, lower, upper, missing, {label_of[name]: tally for name, tally in tallies.items()})


def _estimates(draws: np.ndarray, level: float, whole: bool) -> tuple[np.ndarray, ...]:
    """Return the value to fill in, the mean and the interval's ends, from a row of draws for each cell."""
    mean, (lower, upper) = draws.mean(axis=1), ends(draws, level)
    if whole:
        return mean.round(), mean, np.floor(lower), np.ceil(upper)
    return mean, mean, lower, upper


def _is_missing(values: np.ndarray) -> np.ndarray:
    return (values != values) | np.equal(values, np.array(None)) if values.dtype == object else values != values
