"""Rows that hold only some of the columns."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from dpfast._answers.mixtures import Mixtures
from dpfast._table import Name, Schema, Table


def chosen_names(schema: Schema, columns: Any) -> tuple[Name, ...]:
    """Read `columns=`: names, or positions where they are not names."""
    names = []
    for column in [columns] if isinstance(columns, str) or not np.iterable(columns) else columns:
        is_number = isinstance(column, numbers.Integral) and not isinstance(column, bool)
        if (is_number or isinstance(column, str)) and column in schema.names:
            names.append(schema.names[schema.names.index(column)])
        elif is_number and -len(schema.names) <= column < len(schema.names):
            names.append(schema.names[column])
        else:
            shown = ", ".join(map(repr, schema.names[:12])) + ", ..." * (len(schema.names) > 12)
            raise ValueError(f"columns has {column!r}, and the data's columns are {shown}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"columns must name at least one column, and each once, not {columns!r}")
    return tuple(names)


def marginal(mixtures: Mixtures, x: Any, columns: Any) -> tuple[Mixtures, Table]:
    """Return mixtures and a table for the marginal density of `columns` at `x`."""
    schema = mixtures.schema
    if columns is None:
        return mixtures, schema.match(x)
    names = chosen_names(schema, columns)
    table = Schema(names, schema.named, False).match(x)
    table.named = True
    others = [name for name in schema.names if name not in names]
    return mixtures, Schema(schema.names, True, False).match(table, optional=others)
