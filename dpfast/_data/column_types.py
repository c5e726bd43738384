"""The type that the user gave a column, kept so that results can have it too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpfast._common.saved import Saved
from dpfast._data import labels
from dpfast._data.column import Level, read_categories


@dataclass(frozen=True, eq=False)
class ColumnType(Saved):
    """A column's type in plain terms, which need no library to save or load."""

    holder: str  # the kind of series or array: see `frames.container_of`
    holds: str = ""  # NumPy's name for a type of numbers, "bool" or "text"; empty for anything else
    dtype: str = ""  # the library's own name for the type
    categories: list[Any] | None = None  # as `labels` stores them: an index in pandas' own categoricals, else a list
    ordered: bool = False
    code_dtype: str = ""  # only for an Arrow dictionary, whose `dtype` is that of its categories

    def can_hold(self, values: np.ndarray) -> bool:
        """Whether the values keep their meaning in this type. The mean of whole numbers, for one, does not."""
        if self.holds == "text":
            return values.dtype.kind in "OU" and set(map(type, values.tolist())) <= {str, type(None)}
        if not self.holds or values.dtype.kind not in "biuf":
            return False
        if self.holds == "bool":
            return bool(np.all((values == 0) | (values == 1)))
        if self.holds.startswith("float"):
            return not np.any(np.abs(values) > np.finfo(self.holds).max)
        with np.errstate(invalid="ignore"):
            return np.array_equal(values.astype(self.holds), values)

    def declared(self) -> Any:
        """The categories as the user's own objects."""
        assert self.categories is not None
        return labels.restore_index(self.categories) if self._has_index else labels.restore(self.categories)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, list[Level]]:
        """Each value's position among the categories, or -1 if missing; and the values that must be added to them."""
        levels = self._levels()
        positions: dict[Any, int] = {level: position for position, level in enumerate(levels)} | {None: -1}
        items: list[Any] = [None if item != item else item for item in values.tolist()]
        added = [item for item in dict.fromkeys(items) if item not in positions]
        positions |= {item: len(levels) + position for position, item in enumerate(added)}
        return np.fromiter(map(positions.__getitem__, items), np.int32, len(items)), added

    def widened(self, other: "ColumnType | None") -> "ColumnType":
        """This type, with the categories of `other` in their order if those are ours and more."""
        if other is None or self.categories is None or other.categories is None:
            return self
        if not set(self._levels()) < set(other._levels()):
            return self
        if self._has_index and not other._has_index:
            import pandas as pd

            return replace(self, categories=labels.store_index(pd.Index(other.declared())))
        return replace(self, categories=other.categories if self._has_index else labels.store(other.declared()))

    @property
    def _has_index(self) -> bool:
        return self.holder.startswith("pandas") and not self.code_dtype

    def _levels(self) -> list[Level]:
        """The categories as a table reads them, which for such things as intervals is their text."""
        declared = self.declared()
        return read_categories(declared, np.arange(len(declared)), "a category").decoded().tolist()
