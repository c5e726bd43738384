"""pandas, Polars and other data frames, through narwhals. Imported only when the data may be one."""

import copy
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from dpfast._data.column import DATES, Column, read_column


def wrap(data: Any, argument: str) -> Any:
    """Return a narwhals frame or series, or None if `data` is neither."""
    if nw.dependencies.is_pandas_like_dataframe(data) and data.columns.has_duplicates:
        repeated = data.columns[data.columns.duplicated()][0]
        raise ValueError(f"{argument} has more than one column named {repeated!r}: rename or drop one")
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame: collect it first")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def is_series(wrapped: Any) -> bool:
    return isinstance(wrapped, nw.Series)


def float_matrix(frame: Any) -> np.ndarray | None:
    """The frame's own two-dimensional buffer, where it keeps floats of one width in one."""
    if frame.implementation.is_pandas():
        native = frame.to_native()
        if set(native.dtypes) in ({np.dtype("f8")}, {np.dtype("f4")}):
            return native.to_numpy()
    return None


def read_series(series: Any, where: str) -> Column:
    dtype = series.dtype
    if dtype.is_temporal():
        raise TypeError(f"{where} {DATES}")
    if dtype.is_nested():
        raise TypeError(f"{where} holds lists or records: give each of their parts a column")
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return read_column(np.array(series.to_list(), object), where)
    mask = None
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():  # going through floats would lose digits
        mask = series.is_null().to_numpy()
        series = series.fill_null(0 if dtype.is_integer() else False)
    categorical = dtype in (nw.Categorical, nw.Enum)
    if categorical and series.implementation.is_pandas():  # to_numpy would change the categories' type at a hole
        accessor = series.to_native().cat
        categories = np.fromiter([*accessor.categories, None], object)
        return read_column(categories, where, categorical=True).take(accessor.codes.to_numpy())
    return read_column(series.to_numpy(), where, mask, categorical)


def replaced(wrapped: Any, values: Mapping[Any, np.ndarray]) -> Any:
    """A native copy with some columns replaced. It keeps the index, and the type of columns that are not numbers."""
    if is_series(wrapped):
        return _like(wrapped, *values.values()) if values else copy.deepcopy(wrapped.to_native())
    native = wrapped.clone().to_native()
    if wrapped.implementation.is_pandas_like():  # narwhals can assign only to columns named by text
        for name, column in values.items():
            native[name] = _like(wrapped.get_column(name), column)
        return native
    columns = [nw.from_native(_like(wrapped.get_column(name), new), series_only=True) for name, new in values.items()]
    return wrapped.with_columns(columns).to_native()


def _like(series: Any, values: np.ndarray) -> Any:
    old = series.to_native()
    categorical = series.dtype in (nw.Categorical, nw.Enum)
    if series.implementation.is_pandas_like():
        if categorical:  # categories such as intervals were read as their text
            spelt = {str(category): category for category in old.cat.categories}
            values = np.array([spelt.get(value, value) for value in values.tolist()], object)
        keep = categorical or series.dtype in (nw.Boolean, nw.String)
        return type(old)(values, index=old.index, name=old.name, dtype=old.dtype if keep else None).infer_objects()
    new = nw.new_series(
        series.name, values.tolist() if values.dtype.kind in "OU" else values, backend=series.implementation
    )
    return (new.cast(series.dtype) if categorical or series.dtype == nw.Boolean else new).to_native()
