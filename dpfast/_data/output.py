"""Put results in the kind of container that the data came in, with its labels and its columns' types."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpfast._data import labels
from dpfast._data.column import Name, name_of
from dpfast._data.column_types import ColumnType

Types = Mapping[Name, ColumnType]


class Description(NamedTuple):
    """All that results need to know of a container. `Schema` says what each part is."""

    container: str
    row_labels: Any = None
    column_labels: Any = None
    types: dict[Name, ColumnType] | None = None


def describe(source: Any, names: Sequence[Name]) -> Description:
    """Describe the columns `names` of a container that `containers.read` gave as `source`."""
    if source is None:
        return Description("array")
    if isinstance(source, np.ndarray):
        return Description("records")
    keys = _keys(source, names)
    types = _types_of(source, keys)
    if isinstance(source, Mapping):
        indexes = [_index_of(source, keys[name]) for name, found in types.items() if found.holder == "pandas"]
        is_shared = indexes and all(index.equals(indexes[0]) for index in indexes)
        rows = labels.store_index(indexes[0]) if is_shared else None
        return Description("dict", rows, labels.store(keys.values()), types)

    from dpfast._data import frames

    container = frames.container_of(source) or "dict"
    if container != "pandas":
        return Description(container, None, labels.store(keys.values()), types)
    if source.ndim == 1:
        columns = labels.store([source.name])
    elif list(keys.values()) == list(source.columns):
        columns = labels.store_index(source.columns)
    else:
        columns = labels.store_index(source.columns[[source.columns.get_loc(key) for key in keys.values()]])
    return Description(container, labels.store_index(source.index), columns, types)


def _keys(source: Any, names: Sequence[Name]) -> dict[Name, Any]:
    """The container's own label for each of our names."""
    if _is_one_column(source):
        return {names[0]: getattr(source, "name", None)}
    if isinstance(source, Mapping):
        own = list(source)
    else:
        from dpfast._data import frames

        own = frames.wrap(source).columns
    keys = {name_of(key): key for key in own}
    return {name: keys[name] for name in names}


def _is_one_column(source: Any) -> bool:
    return not isinstance(source, Mapping) and len(getattr(source, "shape", ())) < 2


def _index_of(source: Any, key: Any) -> Any:
    """The row labels of a pandas container, or of a pandas series in a dict."""
    from dpfast._data import frames

    return frames.unwrap(source[key] if isinstance(source, Mapping) else source).index


def _types_of(source: Any, keys: Mapping[Name, Any]) -> dict[Name, ColumnType]:
    """The type of each column that has one. A pandas frame of one dtype, which may be very wide, is asked once."""
    if hasattr(source, "iloc") and source.ndim == 2:
        first, *others = source.dtypes
        if isinstance(first, np.dtype) and first.kind in "biuf" and all(dtype is first for dtype in others):
            shared = _type_of(source, next(iter(keys.values())))
            return dict.fromkeys(keys, shared) if shared else {}
    return {name: found for name, key in keys.items() if (found := _type_of(source, key))}


def _type_of(source: Any, key: Any) -> ColumnType | None:
    """The type of one of a container's columns, unless it is a list, a NumPy array or a scalar."""
    column = source if _is_one_column(source) else source[key]
    if column is None or isinstance(column, np.ndarray | list | tuple | range) or np.isscalar(column):
        return None

    from dpfast._data import frames

    column = frames.unwrap(column)
    holder = frames.container_of(column)
    return frames.type_of(frames.wrap(column), holder) if holder else None


def build(columns: Mapping[Name, np.ndarray], container: str, flat: bool, types: Types, keys: Any, index: Any) -> Any:
    """Make a container of columns, labelled by `keys`. Where it is of pandas, `index` labels the rows."""
    if container in ("array", "sparse"):
        return stack(list(columns.values()), flat, sparse=container == "sparse")
    if container == "records":
        return _records(dict(zip(keys, columns.values(), strict=True)))
    default = None if container == "dict" else ColumnType("arrow array" if container == "arrow batch" else container)
    made = [
        _column(values, types.get(name, default), key, index)
        for key, (name, values) in zip(keys, columns.items(), strict=True)
    ]
    if container == "dict":
        return dict(zip(keys, made, strict=True))
    if flat:
        return made[0]
    if container == "pandas":
        import pandas as pd

        return pd.DataFrame(dict(enumerate(made))).set_axis(keys, axis=1)
    if container == "polars":
        import polars as pl

        return pl.DataFrame(made)

    import pyarrow as pa

    return (pa.record_batch if container == "arrow batch" else pa.table)(made, names=keys)


def stack(columns: Sequence[np.ndarray], flat: bool, sparse: bool = False) -> Any:
    """Make a matrix of columns. It holds objects if only some of them are numbers."""
    columns = [narrowed(values) for values in columns]
    mixed = len({values.dtype.kind in "biuf" for values in columns}) > 1
    matrix = np.stack(columns, axis=1, dtype=object if mixed else None)
    if sparse:
        from scipy.sparse import csr_array

        return csr_array(matrix)
    return matrix[:, 0] if flat else matrix


def refill(source: Any, columns: Mapping[Name, np.ndarray], fitted_types: Types) -> Any:
    """A copy of a container with whole columns replaced. A categorical one may need the fitted data's categories."""
    if isinstance(source, np.ndarray):
        return _records({name: columns.get(name, source[name]) for name in source.dtype.names or ()})
    if not columns and _is_one_column(source):
        return copy.deepcopy(source)
    made = {}
    for name, key in _keys(source, list(columns)).items():
        column_type, index = _type_of(source, key), None
        if column_type and column_type.categories is not None and column_type.encode(columns[name])[1]:
            column_type = column_type.widened(fitted_types.get(name))
        if column_type and column_type.holder == "pandas":
            index = _index_of(source, key)
        made[key] = _column(columns[name], column_type, key, index)
    if isinstance(source, Mapping):
        return {**source, **made}
    if _is_one_column(source):
        return next(iter(made.values()))

    from dpfast._data import frames

    match frames.container_of(source):
        case "polars":
            return source.with_columns(list(made.values()))
        case "pandas":
            frame = source.copy()
            for key, column in made.items():
                frame[key] = column
            return frame
    return _refill_arrow(source, made)


def _refill_arrow(table: Any, columns: Mapping[str, Any]) -> Any:
    retyped = [name for name, column in columns.items() if column.type != table.field(name).type]
    for name, column in columns.items():
        table = table.set_column(table.schema.get_field_index(name), table.field(name).with_type(column.type), column)
    if retyped and (notes := table.schema.pandas_metadata):  # by which to_pandas would force the old types
        notes["columns"] = [note for note in notes["columns"] if note.get("field_name") not in retyped]
        table = table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(notes)})
    return table


def narrowed(values: np.ndarray) -> np.ndarray:
    """Give categories that are all numbers, or all booleans, an array of that type."""
    if values.dtype == object and not any(isinstance(value, str) for value in values):
        numbers = np.array(values.tolist())
        return numbers if numbers.dtype.kind in "biuf" else values
    return values


def _records(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    arrays = [narrowed(values) for values in columns.values()]
    fields = [(name, array.dtype) for name, array in zip(columns, arrays, strict=True)]
    return np.asarray(np.rec.fromarrays(arrays, dtype=fields))


def _column(values: np.ndarray, column_type: ColumnType | None, key: Any, index: Any) -> Any:
    """Make one column. It has the given type if that can hold the values, and otherwise the type that they suggest."""
    if column_type is None:
        return narrowed(values)
    if column_type.categories is None:
        values = narrowed(values)
        if not column_type.can_hold(values):
            column_type = ColumnType(column_type.holder)
        elif column_type.holds != "text":
            values = values.astype(column_type.holds)
    if column_type.holder == "polars":
        return _polars_series(values, column_type, "" if key is None else str(key))
    if column_type.holder.startswith("pandas"):
        series = _pandas_series(values, column_type, key, index)
        if column_type.holder == "pandas":
            return series
        return series.to_numpy(copy=True) if isinstance(series.dtype, np.dtype) else series.array

    import pyarrow as pa

    array = _arrow_array(values, column_type)
    return pa.chunked_array([array]) if column_type.holder == "arrow" else array


def _pandas_series(values: np.ndarray, column_type: ColumnType, key: Any, index: Any) -> Any:
    import pandas as pd

    if column_type.holder != "pandas":
        index = None
    if column_type.code_dtype:
        return pd.Series(pd.arrays.ArrowExtensionArray(_arrow_array(values, column_type)), index, name=key)
    if column_type.categories is not None:
        codes, added = column_type.encode(values)
        categories = column_type.declared()
        categories = pd.Index([*categories, *added]) if added else categories
        return pd.Series(pd.Categorical.from_codes(codes, categories, column_type.ordered), index, name=key)
    dtype = labels.pandas_type(column_type.dtype) if column_type.dtype else None
    return pd.Series(values, index, dtype, key, copy=True)


def _polars_series(values: np.ndarray, column_type: ColumnType, name: str) -> Any:
    import polars as pl

    if column_type.categories is not None:
        categories = [str(category) for category in [*column_type.declared(), *column_type.encode(values)[1]]]
        return pl.Series(name, values.tolist(), pl.String, strict=False).cast(pl.Enum(categories))
    series = pl.Series(name, _of_one_type(values.tolist()) if values.dtype == object else values, strict=False)
    return series.cast(pl.Categorical) if column_type.dtype == "Categorical" else series


def _arrow_array(values: np.ndarray, column_type: ColumnType) -> Any:
    import pyarrow as pa

    try:
        dtype = pa.type_for_alias(column_type.dtype)
    except ValueError:  # none was given, or it is one with parameters, such as a decimal
        dtype = None
    if column_type.categories is None:
        return pa.array(_of_one_type(values.tolist()) if values.dtype.kind in "OU" else values, dtype, from_pandas=True)
    codes, added = column_type.encode(values)
    categories = _of_one_type([*column_type.declared(), *added])
    if len(categories) <= np.iinfo(column_type.code_dtype).max:
        indices = pa.array(codes.astype(column_type.code_dtype), mask=codes < 0)
    else:
        indices = pa.array(codes, mask=codes < 0)
    dictionary = pa.array(categories, None if added else dtype)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=column_type.ordered)


def _of_one_type(items: list[Any]) -> list[Any]:
    """Arrow and Polars cannot mix numbers with text, so categories such as 1, 2 and "3+" all become text."""
    if any(isinstance(item, str) for item in items):
        return [None if item is None else str(item) for item in items]
    return items
