"""Turn each kind of container into a numeric matrix or a list of columns."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from dpfast._data.column import EXACT, Column, Name, infinity, name_of, read_column, refuse_dtype, refuse_repeated_names

CHUNK = 2**16  # entries checked at a time, so that a memory map needs no temporary of its own size


class Contents(NamedTuple):
    body: Any  # an (n, d) numeric ndarray, a canonical csr_array, or a list of Column
    names: tuple[Name, ...] | None
    flat: bool
    source: Any = None  # the container, where it is not a plain array


def place(argument: str, name: Name) -> str:
    return f"{argument} column {name!r}"


def read(data: Any, argument: str, wanted: Collection[Name] | None = None) -> Contents:
    """Read any container. Named columns that are not `wanted` are left unread."""
    if isinstance(data, np.ndarray):
        if data.dtype.names is None:
            return _read_array(data, argument)
        return _read_named({name: data[name] for name in data.dtype.names}, argument, wanted, data)
    if isinstance(data, list | tuple | range):
        return _read_array(from_list(data, argument), argument)
    if hasattr(data, "tocsr"):
        return _read_sparse(data, argument)
    if isinstance(data, Mapping):
        return _read_named(data, argument, wanted, data)

    from dpfast._data import frames

    data = frames.unwrap(data)
    wrapped = frames.wrap(data, argument)
    if wrapped is None:
        if np.isscalar(data) or not hasattr(data, "__len__") or np.ndim(data) == 0:
            raise TypeError(f"{argument} must be an array, a list or a data frame, not {type(data).__name__}")
        return _read_array(np.asarray(data), argument)
    if frames.is_series(wrapped):
        names = None if wrapped.name is None or wrapped.name == "" else (name_of(wrapped.name),)
        check_shape((len(wrapped),), argument)
        return Contents([frames.read_series(wrapped, place(argument, names[0] if names else 0))], names, True, data)
    check_shape(wrapped.shape, argument)
    keys = _keys(wrapped.columns, argument, wanted)
    if list(keys.values()) == wrapped.columns and (matrix := frames.float_matrix(wrapped)) is not None:
        _refuse_infinity(matrix, argument, tuple(keys))
        return Contents(matrix, tuple(keys), False, data)
    columns = [frames.read_series(wrapped.get_column(key), place(argument, name)) for name, key in keys.items()]
    return Contents(columns, tuple(keys), False, data)


def _keys(keys: Collection[Any], argument: str, wanted: Collection[Name] | None) -> dict[Name, Any]:
    """Map the name that we use for each wanted column to the container's own key."""
    names = [name_of(key) for key in keys]
    refuse_repeated_names(names, argument)
    named = dict(zip(names, keys, strict=True))
    if wanted is None:
        return named
    return {name: named[name] for name in wanted if name in named}


def check_shape(shape: tuple[int, ...], argument: str) -> None:
    if not 1 <= len(shape) <= 2:
        raise ValueError(f"{argument} must have shape (n,) or (n, d), but has {len(shape)} axes: {shape}")
    if 0 in shape:
        raise ValueError(f"{argument} has no {'columns' if shape[0] else 'rows'}")


def find(matrix: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int] | None:
    """The row and column of the first entry that passes an elementwise test."""
    step = CHUNK // matrix.shape[1] + 1
    for start in range(0, len(matrix), step):
        passed = test(matrix[start : start + step])
        if np.count_nonzero(passed):
            row, index = np.argwhere(passed)[0].tolist()
            return start + row, index
    return None


def _refuse_infinity(matrix: np.ndarray, argument: str, names: tuple[Name, ...] | None = None) -> None:
    if entry := find(matrix, np.isinf):
        raise infinity(place(argument, names[entry[1]] if names else entry[1]), entry[0])


def from_list(items: Any, argument: str) -> np.ndarray:
    try:
        array = np.ma.array(items) if items and np.ma.isMaskedArray(items[0]) else np.asarray(items)
    except ValueError:
        lengths = [len(item) if hasattr(item, "__len__") and not isinstance(item, str) else 1 for item in items]
        for row, length in enumerate(lengths):
            if length != lengths[0]:
                message = f"row {row} has length {length}, but row 0 has length {lengths[0]}"
                raise ValueError(f"{argument} is ragged: {message}; write None for a missing value") from None
        raise ValueError(f"{argument} is ragged: each entry must be one number or category") from None
    # NumPy gives all entries one type, turning numbers into text and rounding long integers.
    if array.dtype.kind in "US" or (array.dtype == np.float64 and (np.abs(array) >= EXACT).any()):
        return np.array(items, object)
    return array


def _read_array(data: np.ndarray, argument: str) -> Contents:
    check_shape(data.shape, argument)
    flat = data.ndim == 1
    matrix = np.asarray(data)[:, None] if flat else np.asarray(data)
    mask = None
    if type(data) is not np.ndarray and np.ma.is_masked(data):
        mask = np.ma.getmaskarray(data).reshape(matrix.shape)
    kind = matrix.dtype.kind
    if kind in "biuf" and mask is None:
        if kind == "f":
            _refuse_infinity(matrix, argument)
        return Contents(matrix, None, flat)
    refuse_dtype(matrix.dtype, argument)
    columns = [
        read_column(values, place(argument, index), None if mask is None else mask[:, index])
        for index, values in enumerate(matrix.T)
    ]
    return Contents(columns, None, flat)


def _read_named(data: Mapping[Any, Any], argument: str, wanted: Collection[Name] | None, source: Any) -> Contents:
    if not data:
        raise ValueError(f"{argument} has no columns")
    keys = _keys(data, argument, wanted)
    columns = [read_single(data[key], place(argument, name)) for name, key in keys.items()]
    for name, column in zip(keys, columns, strict=True):
        if len(column.values) != len(columns[0].values):
            first = f"column {next(iter(keys))!r} has {len(columns[0].values):,}"
            raise ValueError(f"{place(argument, name)} has {len(column.values):,} rows, but {first}")
    _refuse_misaligned({name: data[key] for name, key in keys.items()}, argument)
    return Contents(columns, tuple(keys), False, source)


def is_misaligned(one: Any, other: Any) -> bool:
    """We pair the entries of two containers by position. Say whether pandas would pair them otherwise, by label."""
    if not (hasattr(one, "iloc") and hasattr(other, "iloc")) or one.index.equals(other.index):
        return False
    return bool(one.index.isin(other.index).all() and other.index.isin(one.index).all())


def _refuse_misaligned(columns: Mapping[Name, Any], argument: str) -> None:
    series = [(name, column) for name, column in columns.items() if hasattr(column, "iloc")]
    for name, column in series[1:]:
        first_name, first = series[0]
        if is_misaligned(column, first):
            raise ValueError(
                f"{place(argument, name)} has the row labels of column {first_name!r} in another order: pass a "
                "pandas.DataFrame to pair the rows by label, or arrays to pair them by position"
            )


def read_single(data: Any, where: str) -> Column:
    if data is None or np.isscalar(data):
        data = [data]
    if isinstance(data, list | tuple | range):
        data = from_list(data, where)
    elif not isinstance(data, np.ndarray):
        from dpfast._data import frames

        if frames.is_series(series := frames.wrap(data, where)):
            check_shape((len(series),), where)
            return frames.read_series(series, where)
        data = np.asarray(data)
    if data.ndim != 1:
        raise ValueError(f"{where} must have one axis, not shape {data.shape}")
    check_shape(data.shape, where)
    return read_column(np.asarray(data), where, np.ma.getmaskarray(data))


def _read_sparse(data: Any, argument: str) -> Contents:
    from scipy.sparse import csr_array

    check_shape(data.shape, argument)
    refuse_dtype(data.dtype, argument)
    flat = data.ndim == 1
    if data.dtype.kind in "iu" and not getattr(data, "has_canonical_format", True):
        data = data.astype(np.int64 if data.dtype.itemsize < 8 else data.dtype)  # repeated entries add up
    try:
        matrix = csr_array(data.reshape((-1, 1)) if flat else data)
        matrix.check_format(full_check=True)  # compiled code will index by it
    except ValueError as error:
        raise ValueError(f"{argument} is not a valid sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if (infinite := np.isinf(matrix.data)).any():
        row, index = locate(matrix, int(infinite.argmax()))
        raise infinity(place(argument, index), row)
    return Contents(matrix, None, flat)


def locate(matrix: Any, entry: int) -> tuple[int, int]:
    """The row and column of one of a CSR matrix's stored entries."""
    return int(np.searchsorted(matrix.indptr, entry, "right")) - 1, int(matrix.indices[entry])
