"""`Measured`: what the user says of how a column was recorded."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from dpfast._common.saved import Saved
from dpfast._data.column import Name, name_of
from dpfast._data.table import Table

KINDS = "real", "positive", "count", "ordinal"
COMPANIONS = "error", "left_censored", "right_censored"  # the arguments that name other columns


@dataclass(frozen=True)
class Measured(Saved):
    """How a column's recorded values come from latent Gaussian ones: a monotone map, then an interval or noise.

    Pass it to a Gaussian family or to `Regression`, as ``measured={column: Measured(...)}``. Densities, predictions,
    imputations and simulated rows are on the recorded scale. Priors and parameters are on the latent one.

    Parameters
    ----------
    kind : {"real", "positive", "count", "ordinal"}
        The latent value is the value itself; its logarithm; within the interval from log(x + 1/2) to log(x + 3/2),
        which for the least count is open below; or between two thresholds, set by the levels' frequencies.
    bounds : (low, high), optional
        Either may be None. A real value with one bound is mapped by the logarithm of its distance from it, and with
        two by the logit. Values on a bound keep a probability of their own.
    error : name or position of a column, optional
        Each cell's standard error, in the units of the values. It is for real and positive columns.
    left_censored, right_censored : name or position of a Boolean column, optional
        Where it is true, the value is at most, or at least, the one recorded.

    Examples
    --------
    >>> family = Regression("time", measured={"time": Measured("positive", right_censored="lost")})  # doctest: +SKIP
    """

    kind: Literal["real", "positive", "count", "ordinal"] = "real"
    _: KW_ONLY
    bounds: tuple[float | None, float | None] | None = None
    error: Name | None = None
    left_censored: Name | None = None
    right_censored: Name | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {self.kind!r}")
        for argument in COMPANIONS:
            if (column := getattr(self, argument)) is not None:
                object.__setattr__(self, argument, _column_name(column, argument))
        if self.error is not None and self.kind in ("count", "ordinal"):
            raise ValueError(f"error is for real and positive columns, and kind is {self.kind!r}")
        if self.bounds is not None:
            object.__setattr__(self, "bounds", self._checked_bounds(self.bounds))

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.bounds or (None, None)
        least = -math.inf if self.kind == "real" else 0.0
        return least if low is None else low, math.inf if high is None else high

    @property
    def companions(self) -> tuple[Name, ...]:
        return tuple(name for argument in COMPANIONS if (name := getattr(self, argument)) is not None)

    def _checked_bounds(self, bounds: Any) -> tuple[float, float]:
        if self.kind == "ordinal":
            raise ValueError("bounds are not for an ordinal column, whose levels are those of the data")
        least = -math.inf if self.kind == "real" else 0.0
        try:
            low, high = bounds
            low, high = least if low is None else low, math.inf if high is None else high
            is_valid = bool(least <= low < high)
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise ValueError(f"bounds must be (low, high) with {least:g} <= low < high, or None for either: {bounds!r}")
        if self.kind == "count" and (low % 1 or (high < math.inf and high % 1)):
            raise ValueError(f"the bounds of a count must be whole numbers, not {bounds!r}")
        return float(low), float(high)


def check_measured(family: Any) -> None:
    """Check a family's `measured`, which it then holds as a dict of its own."""
    if family.measured is None:
        return
    if not isinstance(family.measured, Mapping):
        raise TypeError(f"measured must be a dict from columns to dpfast.Measured, not {family.measured!r}")
    for column, measured in family.measured.items():
        if not isinstance(measured, Measured):
            raise TypeError(f"measured[{column!r}] must be such as dpfast.Measured('positive'), not {measured!r}")
    own = {_column_name(column, "each key of measured"): measured for column, measured in family.measured.items()}
    object.__setattr__(family, "measured", own)


def companions(measured: Mapping[Name, Measured] | None) -> tuple[Name, ...]:
    """Return the columns of errors and of censoring flags."""
    return tuple(dict.fromkeys(name for own in (measured or {}).values() for name in own.companions))


def by_name(measured: Mapping[Name, Measured], table: Table) -> dict[Name, Measured]:
    """Put the table's names in the place of positions, and refuse the columns that it lacks."""

    def name(column: Name) -> Name:
        is_position = column not in table and isinstance(column, int) and -len(table.names) <= column < len(table.names)
        return table.names[int(column)] if is_position else table.select([column]).names[0]

    def named(own: Measured) -> Measured:
        columns = {argument: getattr(own, argument) for argument in COMPANIONS}
        changes: dict[str, Any] = {argument: name(at) for argument, at in columns.items() if at is not None}
        return replace(own, **changes)

    return {name(column): named(own) for column, own in measured.items()}


def _column_name(column: Any, argument: str) -> Name:
    if isinstance(column, bool) or not isinstance(column, str | numbers.Integral):
        raise TypeError(f"{argument} must be the name or position of a column, not a {type(column).__name__}")
    return name_of(column)
