"""The names of the numbers inside a parameter: the columns and categories that they describe."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dpfast._common.text import printable
from dpfast._results.interval import Interval
from dpfast.families._base import Model, Name

MAX_FRAME_ROWS = 2**24  # about 1 GB


class Entry(NamedTuple):
    """One number of a cluster's parameters."""

    parameter: str
    column: Name | None = None
    entry: Any = None  # a category, a second column, or a position

    def __str__(self) -> str:
        inside = ", ".join(printable(part, 20) for part in self[1:] if part is not None)
        return printable(self.parameter, 28) + (f"[{inside}]" if inside else "")


def entries(model: Model, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, list[Entry]]:
    """Name each number, in C order, of parameters that have these shapes in one cluster."""
    axes, categories, result = model.parameter_axes, model.categories, {}
    # The probabilities of a column's categories go by its name, unless it is the only such column.
    column_of = {f"probabilities[{column}]": column for column in categories}
    if len(categories) == 1 and "probabilities" in shapes:
        column_of = {"probabilities": next(iter(categories))}
    for name, shape in shapes.items():
        stem = name.partition("[")[0]
        if name in column_of:
            result[name] = [Entry(stem, column_of[name], level) for level in categories[column_of[name]]]
        elif name in axes and tuple(map(len, axes[name])) == shape:
            result[name] = [Entry(stem, *labels) for labels in product(*axes[name])]
        elif np.prod(shape) == 1:
            result[name] = [Entry(name)]
        else:
            result[name] = [Entry(name, None, at if len(at) > 1 else at[0]) for at in np.ndindex(shape)]
    return result


def to_frame(model: Model, parameters: Mapping[str, Interval]) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_frame needs pandas: pip install pandas") from error

    if (size := sum(value.mean.size for value in parameters.values())) > MAX_FRAME_ROWS:
        raise ValueError(f"the frame would have {size:,} rows, and the limit is {MAX_FRAME_ROWS:,}: read parameters")
    n_clusters = len(parameters["weight"])
    named = entries(model, {name: value.mean.shape[1:] for name, value in parameters.items()})
    labels = pandas.DataFrame([entry for part in named.values() for entry in part], dtype=object)
    frame = pandas.concat([labels] * n_clusters, ignore_index=True)
    frame.insert(0, "cluster", np.arange(n_clusters).repeat(len(labels)))
    for part in "mean", "lower", "upper":
        frame[part] = np.hstack([getattr(value, part).reshape(n_clusters, -1) for value in parameters.values()]).ravel()
    return frame


def by_kind(model: Model) -> dict[str, list[Name]]:
    groups: dict[str, list[Name]] = {}
    for name, kind in model.kinds.items():
        groups.setdefault(kind, []).append(name)
    return groups
