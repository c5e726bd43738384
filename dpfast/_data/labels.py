"""The labels of rows, columns and categories, in a form that a saved file can hold.

The stored form of one label is a plain value, or a list that starts with the name of its type. That of a pandas index
is an array, or a list that starts with the index's kind. No model reads either: they only label results.
"""

import datetime
import uuid
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

# The types that are rebuilt from their text.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": Decimal,
    "UUID": uuid.UUID,
}
_PANDAS_TIMES = ("Timestamp", "Timedelta")


class StandIn(str):
    """Text that stands for an object which no file can hold. Until it is saved, it remembers the object."""

    original: Any


def _stand_in(text: str, original: Any) -> StandIn:
    stand_in = StandIn(text)
    stand_in.original = original
    return stand_in


def store(labels: Iterable[Any]) -> list[Any]:
    return [_store_one(label) for label in labels]


def restore(stored: Iterable[Any]) -> list[Any]:
    return [_restore_one(label) for label in stored]


def _store_one(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    kind = type(label).__name__
    if label is None or type(label) in (str, int, float, bool):
        return label
    if kind in ("NAType", "NaTType"):
        return None
    if isinstance(label, tuple):
        return ["tuple", store(label)]
    if isinstance(label, bytes):
        return ["bytes", label.hex()]
    if kind in _PARSERS or kind in _PANDAS_TIMES:
        return [kind, str(label)]
    return _stand_in(str(label), label)


def _restore_one(stored: Any) -> Any:
    match stored:
        case StandIn():
            return stored.original
        case ["tuple", parts]:
            return tuple(restore(parts))
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case [kind, text] if kind in _PANDAS_TIMES:
            import pandas as pd

            return getattr(pd, kind)(text)
        case [kind, text]:
            return _PARSERS[kind](text)
    return stored


def store_index(index: Any) -> list[Any]:
    import pandas as pd

    if isinstance(index, pd.MultiIndex):
        levels = [store_index(level) for level in index.levels]
        return ["multi", store(index.names), levels, [np.array(codes) for codes in index.codes]]
    return ["named", _store_one(index.name), _store_values(index)]


def _store_values(index: Any) -> list[Any]:
    import pandas as pd

    if isinstance(index, pd.RangeIndex):
        return ["range", index.start, index.stop, index.step]
    if isinstance(index, pd.CategoricalIndex):
        return ["categories", store_index(index.categories), np.array(index.codes), bool(index.ordered)]
    if isinstance(index, pd.IntervalIndex):
        return ["intervals", _store_values(index.left), _store_values(index.right), index.closed]
    if isinstance(index, pd.PeriodIndex):
        return ["periods", index.asi8.copy(), str(index.dtype)]
    if isinstance(index, pd.DatetimeIndex):
        return ["dates", index.asi8.copy(), index.unit, _store_frequency(index), _store_zone(index.tz)]
    if isinstance(index, pd.TimedeltaIndex):
        return ["durations", index.asi8.copy(), index.unit, _store_frequency(index)]
    dtype = pandas_type_name(index.dtype)
    if index.inferred_type == "string" and not index.hasnans:
        return ["array", index.to_numpy(str), dtype]
    if index.dtype.kind in "biuf" and not index.hasnans:
        return ["array", np.array(index.to_numpy()), dtype]
    return ["labels", store(index), dtype]


def _store_frequency(index: Any) -> str | None:
    """A frequency's name leaves out such things as holidays, so the object is remembered too."""
    return None if index.freq is None else _stand_in(index.freqstr, index.freq)


def _store_zone(zone: Any) -> str | None:
    """A time zone that has no name is saved as UTC, which gives the same instants."""
    if zone is None:
        return None
    if isinstance(zone, datetime.timezone):
        return _stand_in(str(datetime.timezone(zone.utcoffset(None))), zone)
    return _stand_in(getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC", zone)


def restore_index(stored: Any) -> Any:
    import pandas as pd

    match stored:
        case ["multi", names, levels, codes]:
            return pd.MultiIndex([restore_index(level) for level in levels], codes, names=restore(names), copy=True)
        case ["named", name, values]:
            index = restore_index(values)
            index.name = _restore_one(name)
            return index
        case ["range", start, stop, step]:
            return pd.RangeIndex(start, stop, step)
        case ["categories", categories, codes, ordered]:
            return pd.CategoricalIndex(pd.Categorical.from_codes(codes, restore_index(categories), ordered), copy=True)
        case ["intervals", left, right, closed]:
            return pd.IntervalIndex.from_arrays(restore_index(left), restore_index(right), closed)
        case ["periods", ordinals, dtype]:
            return pd.PeriodIndex(pd.arrays.PeriodArray(ordinals, dtype=pandas_type(dtype), copy=True))
        case ["dates", ticks, unit, frequency, zone]:
            index = pd.DatetimeIndex(ticks.astype(f"M8[{unit}]"))
            if zone is not None:
                index = index.tz_localize("UTC").tz_convert(_restore_one(zone))
            return _with_frequency(index, frequency)
        case ["durations", ticks, unit, frequency]:
            return _with_frequency(pd.TimedeltaIndex(ticks.astype(f"m8[{unit}]")), frequency)
        case ["array", values, dtype]:
            return pd.Index(values, dtype=pandas_type(dtype), copy=True)
        case ["labels", labels, dtype]:
            return pd.Index(restore(labels), dtype=pandas_type(dtype), tupleize_cols=False)
    return pd.Index(stored, copy=True)


def _with_frequency(index: Any, frequency: str | None) -> Any:
    try:
        return type(index)(index, freq=_restore_one(frequency))
    except ValueError:  # the saved name does not say all, or this pandas spells it otherwise
        return index


def pandas_type_name(dtype: Any) -> str:
    """The text that `pandas_type` reads. To pandas, "string[pyarrow]" means its own text type, and not Arrow's."""
    return "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(dtype)


def pandas_type(name: str) -> Any:
    """The pandas type of this name. None, for the few that pandas cannot rebuild, leaves the type to be inferred."""
    import pandas as pd

    try:
        return pd.api.types.pandas_dtype(name)
    except (TypeError, NotImplementedError):
        return None
