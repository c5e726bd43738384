"""One column of a table, whichever container it came from."""

import numbers
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

Name = str | int
Level = str | int | float | bool

EXACT = 2**53  # every integer up to this is a float64
DATES = "holds dates or durations: convert them to numbers (such as days since a start), or leave them out"


@dataclass(frozen=True)
class Column:
    """Numbers or booleans in `values`; or, where there are `labels`, indices into them with -1 for missing."""

    values: np.ndarray
    mask: np.ndarray | None = None  # missing entries, other than NaN and -1
    labels: tuple[Level, ...] | None = None
    categorical: bool = False  # the user's own type says that these are categories
    ordered: bool = False  # and that they have the order of `labels`

    @property
    def is_numeric(self) -> bool:
        if self.labels is None:
            return self.values.dtype.kind != "b" and not self.categorical
        return not self.categorical and all(type(label) in (int, float) for label in self.labels)

    @property
    def missing(self) -> np.ndarray:
        missing = np.isnan(self.values) if self.labels is None else self.values < 0
        return missing if self.mask is None else missing | self.mask

    def take(self, rows: Any) -> "Column":
        return replace(self, values=self.values[rows], mask=None if self.mask is None else self.mask[rows])

    @cached_property
    def factors(self) -> tuple[tuple[Level, ...], np.ndarray]:
        """The values that occur, in their declared order or else ascending, and every row's index among them."""
        present = ~self.missing
        distinct, inverse = _distinct(self.values[present])
        if self.labels is None:
            found = [_plain(value) for value in distinct.tolist()]
        else:
            found = [self.labels[index] for index in distinct.tolist()]
        order = list(range(len(found)))
        if not self.ordered:
            order.sort(key=lambda index: ascending(found[index]))
        codes = np.full(len(self.values), -1, np.int32)
        codes[present] = np.argsort(order)[inverse]
        return tuple(found[index] for index in order), codes

    def decoded(self) -> np.ndarray:
        """The entries as an array, with NaN for a missing number and None for anything else missing."""
        if self.labels is not None:
            return np.array([*self.labels, None], object)[self.values]
        if self.mask is None:
            return self.values
        return np.where(self.mask, np.array(None) if self.values.dtype.kind == "b" else np.nan, self.values)


def ascending(level: Level) -> tuple[bool, Level]:
    """The key that sorts categories: numbers, then text."""
    return isinstance(level, str), level


def name_of(key: Any) -> Name:
    """The name that we use for a column's label: an integer as it is, and anything else as text."""
    return int(key) if isinstance(key, numbers.Integral) and not isinstance(key, bool) else str(key)


def refuse_repeated_names(names: Collection[Any], argument: str) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{argument} has more than one column named {repeated!r}: rename or drop one")


def read_categories(categories: Iterable[Any], codes: np.ndarray, where: str, ordered: bool = False) -> Column:
    """Read a column whose type declares its categories. `codes` are positions among them, or -1 for missing."""
    declared = _read_labels([*categories, None], f"{where}, in its list of categories", categorical=True)
    return replace(declared.take(codes), ordered=ordered)


def read_column(values: np.ndarray, where: str, mask: np.ndarray | None = None, categorical: bool = False) -> Column:
    """Read a one-dimensional array of any type. `where` opens error messages."""
    refuse_dtype(values.dtype, where)
    if mask is not None and not mask.any():
        mask = None
    if values.dtype.kind not in "biuf":
        return _read_objects(
            (values if mask is None else np.where(mask, np.array(None), values)).tolist(), where, categorical
        )
    if mask is not None:
        values = np.where(mask, values.dtype.type(0), values)
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise infinity(where, int(infinite.argmax()))
    return Column(values, mask, categorical=categorical)


def refuse_dtype(dtype: np.dtype, where: str) -> None:
    if dtype.kind == "c":
        raise TypeError(f"{where} holds complex values: give the real and imaginary parts a column each")
    if dtype.kind in "mM":
        raise TypeError(f"{where} {DATES}")
    if dtype.kind == "V":
        raise TypeError(f"{where} holds records or raw bytes ({dtype}): each entry must be one number or category")


def infinity(where: str, row: int) -> ValueError:
    return ValueError(f"{where}, row {row} is infinite: values must be finite, or NaN where they are missing")


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """np.unique with its inverse, in linear time for small non-negative integers."""
    if values.dtype.kind in "biu" and values.size and values.min() >= 0 and int(values.max()) <= values.size:
        indices = values.astype(np.intp)
        seen = np.bincount(indices) > 0
        return np.flatnonzero(seen).astype(values.dtype), (np.cumsum(seen) - 1)[indices]
    return np.unique(values, return_inverse=True)


def _plain(number: Any) -> Level:
    """Whole floats become integers: pandas turns an integer column with a hole into floats, and Polars does not."""
    if isinstance(number, int):
        return number
    number = float(number)
    return int(number) if number.is_integer() and abs(number) <= EXACT else number


def _read_objects(items: list[Any], where: str, categorical: bool) -> Column:
    if set(map(type, items)) <= {float, np.float64, type(None)}:
        return read_column(np.array(items, np.float64), where, categorical=categorical)
    return _read_labels(items, where, categorical)


def _read_labels(items: list[Any], where: str, categorical: bool) -> Column:
    try:
        codes = dict.fromkeys(items, -1)
    except TypeError:
        row = next((row for row, item in enumerate(items) if not np.isscalar(item) and item is not None), 0)
        raise _unreadable(items[row], f"{where}, row {row}") from None
    labels: dict[Level, int] = {}
    for item in codes:
        label = _label(item, categorical)
        if label is NotImplemented or label in (np.inf, -np.inf):
            row = next(row for row, other in enumerate(items) if other is item)
            raise _unreadable(item, f"{where}, row {row}") if label is NotImplemented else infinity(where, row)
        if label is not None:
            codes[item] = labels.setdefault(label, len(labels))
    values = np.fromiter(map(codes.__getitem__, items), np.int32, len(items))
    return Column(values, labels=tuple(labels), categorical=categorical)


def _label(item: Any, categorical: bool) -> Any:
    """Return a plain Python value, None for a missing one, or NotImplemented for what cannot be modelled."""
    if isinstance(item, bytes):
        item = item.decode(errors="backslashreplace")
    if isinstance(item, str):
        return str.__str__(item) if categorical or item.strip() else None
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(item, bool | np.bool_):
        return bool(item)
    if isinstance(item, np.timedelta64):  # which NumPy counts as an integer
        return NotImplemented
    if isinstance(item, numbers.Integral):
        return int(item)
    if isinstance(item, numbers.Real | Decimal):
        if item != item:
            return None
        return int(item) if isinstance(item, Decimal) and item.is_finite() and item == int(item) else _plain(item)
    return str(item) if categorical else NotImplemented  # such as the intervals of pandas.cut


def _unreadable(item: Any, where: str) -> TypeError:
    kind = type(item).__name__
    if any(word in kind.lower() for word in ("date", "time", "period")):
        return TypeError(f"{where} {DATES}")
    return TypeError(f"{where} holds a value of type {kind}: each entry must be one real number, text or None")
