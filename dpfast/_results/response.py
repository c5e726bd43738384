"""The predictive distribution of one column, given a row's others."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dpfast._data.column import Column, Name
from dpfast._results.conditional import Conditional, Question
from dpfast._results.curves import one_column
from dpfast._results.drawn import Drawn
from dpfast._results.given import Given, columns_of, labels_of
from dpfast._results.interval import Interval
from dpfast._results.mixtures import Mixtures

QUANTILE_NANOSECONDS = 400  # for each row and atom
FEWEST_DRAWS, MOST_DRAWS = 8, 2000  # of the parameters: few serve on many rows, where noise dwarfs their spread


def response_question(mixtures: Mixtures, x: Any, column: Any, strata: Column | None) -> Question:
    model, schema = mixtures.model, mixtures.schema
    name = _default_response(mixtures, x) if column is None else one_column(mixtures, column, Given({}))
    # A regression needs its covariates. A joint model makes do with whichever named columns there are.
    present = labels_of(x) & set(schema.names) if name != model.response and schema.named else set()
    table = schema.match(x, optional=schema.names if present else [name, *model.optional])
    columns = columns_of(table, [other for other in schema.names if other in present or not present])
    question = Question(mixtures, (name,), Given(columns, table.n_rows, argument="x").in_strata(strata))
    question.require_law()
    return question


def _default_response(mixtures: Mixtures, x: Any) -> Name:
    model, labels = mixtures.model, labels_of(x)
    if model.response is not None:
        return model.response
    absent = [name for name, kind in model.kinds.items() if kind != "given" and name not in labels]
    if not labels or len(absent) != 1:
        raise TypeError(
            "predict_response needs column=, unless x lacks just one of the data's named columns or the family has one "
            f"dpfast.Regression; this is: {model.description}"
        )
    return absent[0]


def predict_response(question: Question, sets: Iterable[tuple[np.ndarray, Mixtures]], level: float) -> Interval:
    """The predictive is one mixture, of all the atoms of many draws."""
    result, tail = np.empty((3, question.given.n_rows)), (1 - level) / 2

    def summary(conditional: Conditional, tails: np.ndarray) -> np.ndarray:
        return np.stack([conditional.mean(), conditional.quantile(tails), conditional.quantile(1 - tails)])

    for rows, whole in sets:
        mixtures = question.narrow(whole)
        count = mixtures.affordable(QUANTILE_NANOSECONDS, FEWEST_DRAWS, MOST_DRAWS)
        atoms, weights = mixtures.atoms(count, np.random.default_rng(0))
        pooled = Drawn(np.zeros(1, np.intp), np.array([len(atoms)]), atoms, weights)
        for part, values in question.answers(pooled, summary, np.full(len(rows), tail), rows):
            result[:, rows[part]] = values[..., 0]
    return Interval(*result)
