"""Missing values: draw them many times, and summarise the draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dpfast._data.table import Name
from dpfast._results.columns import contained, plain
from dpfast._results.draws import Draws
from dpfast._results.interval import ends, fewest_draws
from dpfast._results.mixtures import CHUNK_CELLS, Mixtures, spread
from dpfast.families._base import Model, Rows, take

EFFORT_VALUES = 2**20
MOST_DRAWS = 4000
DRAWS_OF_NEW_ROWS = 400

Columns = dict[Name, np.ndarray]
# Given the indices of some rows, yield runs of them with each column's draws, of shape (rows, draws).
Completer = Callable[[np.ndarray], Iterator[tuple[np.ndarray, Columns]]]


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
        ``probabilities[column][category]`` has an entry for each missing cell of that column, in order.
    """

    data: Any
    mean: Any = field(repr=False)
    lower: Any = field(repr=False)
    upper: Any = field(repr=False)
    missing: np.ndarray = field(repr=False)
    probabilities: dict[Name, dict[Any, np.ndarray]] = field(repr=False)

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
        return contained(problem.schema, observed | columns, problem.schema.index)

    observed = _ordered(problem.model.decode(problem.rows), problem.schema.names)
    return _summarise(problem.model, observed, complete, fill, level)


def impute_new(mixtures: Mixtures, x: Any, level: float) -> Imputation:
    """Weigh parameters drawn for many clusters by each row's observed values, and draw the others from them."""
    model, table = mixtures.model, mixtures.schema.match(x)
    rows, count = model.encode(table), max(fewest_draws(level), DRAWS_OF_NEW_ROWS)

    def complete(index: np.ndarray) -> Iterator[tuple[np.ndarray, Columns]]:
        mixtures.require_parameters("impute")
        rng = np.random.default_rng(0)
        atoms, weights = mixtures.atoms(mixtures.affordable(model.costs.refresh, 8, count), rng)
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
            column = table._column(table._index(name))
            observed[name] = np.where(column.missing, np.array(None), column.decoded())
    return _summarise(model, observed, complete, table.filled, level)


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
    model: Model, observed: Columns, complete: Completer, fill: Callable[[Columns], Any], level: float
) -> Imputation:
    kinds, holes = model.kinds, {name: _is_missing(values) for name, values in observed.items()}
    missing = np.column_stack(list(holes.values()))
    names = [name for name in observed if holes[name].any()]
    numbers = {name: np.tile(observed[name].astype(float), (4, 1)) for name in names if kinds[name] != "category"}
    probabilities: dict[Name, dict[Any, np.ndarray]] = {name: {} for name in names if name not in numbers}
    places = {name: np.flatnonzero(holes[name]) for name in probabilities}
    for part, columns in complete(np.flatnonzero(missing.any(axis=1))) if names else ():
        for name in names:
            at, values = part[holes[name][part]], columns[name][holes[name][part]]
            if name in numbers:
                mean, (lower, upper) = values.mean(axis=1), ends(values, level)
                whole = kinds[name] == "count"
                summary = (mean.round(), mean, np.floor(lower), np.ceil(upper)) if whole else (mean, mean, lower, upper)
                numbers[name][:, at] = summary
            else:
                _tally(values, places[name].searchsorted(at), len(places[name]), probabilities[name])
    likeliest = {name: observed[name].copy() for name in probabilities}
    for name, chances in probabilities.items():
        probabilities[name] = chances = {key: chances[key] for key in sorted(chances, key=str)}
        likeliest[name][places[name]] = np.array(list(chances), object)[np.argmax(list(chances.values()), axis=0)]
        likeliest[name] = plain(likeliest[name])
    data, mean, lower, upper = (fill(likeliest | {name: v[i] for name, v in numbers.items()}) for i in range(4))
    return Imputation(data, mean, lower, upper, missing, probabilities)


def _tally(values: np.ndarray, at: np.ndarray, total: int, chances: dict[Any, np.ndarray]) -> None:
    """Set `chances[category][at]` to the share of that category in each row of draws."""
    items = values.ravel().tolist()
    codes = {category: code for code, category in enumerate(dict.fromkeys(items))}
    cells = np.fromiter(map(codes.__getitem__, items), np.intp, len(items)).reshape(values.shape) * len(at)
    counts = np.bincount((cells.T + np.arange(len(at))).ravel(), minlength=len(codes) * len(at))
    for category, code in codes.items():
        chances.setdefault(category, np.zeros(total))[at] = counts[code * len(at) :][: len(at)] / values.shape[1]


def _is_missing(values: np.ndarray) -> np.ndarray:
    return (values != values) | np.equal(values, np.array(None)) if values.dtype == object else values != values
