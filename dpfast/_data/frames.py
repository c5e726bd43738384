"""Read the frames and series of pandas, Polars and Arrow. Imported only when the data may be one.

narwhals does the reading. The libraries are called directly only for what it lacks: the arrays that have no name,
Arrow's record batches, and the categories and codes of a categorical column.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from dpfast._data import labels
from dpfast._data.column import DATES, Column, read_categories, read_column, refuse_repeated_names
from dpfast._data.column_types import ColumnType


def container_of(data: Any) -> str | None:
    """Name the kind of a frame or series. The "arrays" are columns that have neither a name nor an index."""
    pd, pa = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    if nw.dependencies.is_pandas_like_dataframe(data) or nw.dependencies.is_pandas_like_series(data):
        return "pandas"
    if pd and isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        return "pandas array"
    if nw.dependencies.is_polars_dataframe(data) or nw.dependencies.is_polars_series(data):
        return "polars"
    if pa and isinstance(data, pa.Table | pa.ChunkedArray):
        return "arrow"
    if pa and isinstance(data, pa.RecordBatch):
        return "arrow batch"
    if pa and isinstance(data, pa.Array):
        return "arrow array"
    return None


def wrap(data: Any, argument: str = "data") -> Any:
    """Return a narwhals frame or series, or None if `data` is neither."""
    pd, pa = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    match container_of(data):
        case "pandas" if data.ndim == 2 and data.columns.has_duplicates:
            refuse_repeated_names(data.columns, argument)
        case "pandas array":
            data = pd.Series(data, copy=False)
        case "arrow" | "arrow batch" if not isinstance(data, pa.ChunkedArray):
            refuse_repeated_names(data.schema.names, argument)
            data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
        case "arrow array":
            data = pa.chunked_array([data])
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame: collect it first")
    if pa and isinstance(data, pa.RecordBatchReader):
        raise TypeError(f"{argument} is a stream, which can be read only once: pass its read_all()")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def unwrap(data: Any) -> Any:
    """The native frame or series, if the user passed a narwhals one."""
    return nw.to_native(data, pass_through=True)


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
    if declared := _categories(series):
        categories, codes, ordered = declared
        return read_categories(categories, codes, where, ordered)
    mask = None
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():  # going through floats would lose digits
        mask = series.is_null().to_numpy()
        series = series.fill_null(0 if dtype.is_integer() else False)
    return read_column(series.to_numpy(), where, mask, categorical=dtype == nw.Categorical)


def type_of(series: Any, holder: str) -> ColumnType:
    """Describe a narwhals series, which came from the kind of container that `holder` names."""
    dtype, native = series.dtype, series.to_native()
    declared = _categories(series)
    if (dictionary := _arrow_dictionary(series)) is not None and declared:
        value_type, code_type = str(dictionary.type.value_type), str(dictionary.type.index_type)
        return ColumnType(holder, "", value_type, labels.store(declared[0]), declared[2], code_type)
    if declared:
        store = labels.store if holder == "polars" else labels.store_index
        return ColumnType(holder, categories=store(declared[0]), ordered=declared[2])

    if dtype in (nw.String, nw.Categorical):
        holds = "text"
    elif dtype == nw.Boolean:
        holds = "bool"
    elif dtype in (nw.Float32, nw.Float64) or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        holds = str(dtype).lower()
    else:
        return ColumnType(holder)
    if holder == "polars":
        return ColumnType(holder, holds, type(dtype).__name__)
    if holder.startswith("arrow"):
        return ColumnType(holder, holds, str(native.type))
    return ColumnType(holder, holds, labels.pandas_type_name(native.dtype))


def _categories(series: Any) -> tuple[Sequence[Any], np.ndarray, bool] | None:
    """The declared categories, each row's position among them or -1, and whether they are ordered.

    A Polars `Categorical` declares none. A Polars `Enum` is ordered.
    """
    if series.dtype not in (nw.Categorical, nw.Enum):
        return None
    if (dictionary := _arrow_dictionary(series)) is not None:
        return *_unified(dictionary), dictionary.type.ordered
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return native.cat.categories, native.cat.codes.to_numpy(), bool(native.cat.ordered)
    if series.dtype == nw.Enum:
        return series.dtype.categories, native.to_physical().cast(int).fill_null(-1).to_numpy(), True
    return None


def _arrow_dictionary(series: Any) -> Any:
    """The chunked array behind a series, if it is an Arrow dictionary."""
    if series.dtype != nw.Categorical:
        return None
    native = series.to_native()
    if series.implementation.is_pandas_like() and hasattr(native.dtype, "pyarrow_dtype"):
        return native.array.__arrow_array__()
    return native if series.implementation.is_pyarrow() else None


def _unified(dictionary: Any) -> tuple[list[Any], np.ndarray]:
    """One list of categories for all chunks, and the rows' codes. Arrow's own unifier refuses a null category."""
    positions: dict[Any, int] = {}
    parts, previous, recoded = [], None, np.array([-1])
    for chunk in dictionary.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            # Records, such as the intervals of pandas.cut, are read as their text.
            values = [value if isinstance(value, Hashable) else str(value) for value in previous.to_pylist()]
            found = [
                -1 if value is None or value != value else positions.setdefault(value, len(positions))
                for value in values
            ]
            recoded = np.array([*found, -1], np.int32)
        parts.append(recoded[chunk.indices.cast("int64").fill_null(-1).to_numpy()])
    return list(positions), np.concatenate(parts)
