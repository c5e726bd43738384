"""What the families whose hyperparameters are positive numbers have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dpfast._common import checks
from dpfast._common.text import plural
from dpfast._data.containers import find, place
from dpfast._data.table import Table
from dpfast.families._base import Axes, Kind, Model, Name
from dpfast.priors import Gamma, Prior

Setting = float | Gamma
MAX_TOTAL = 1e14  # of a column of counts: beyond it, log densities lose their decimals


def check_setting(value: Any, name: str, most: float = 1e12) -> None:
    """Accept None, a gamma prior, or a positive number."""
    if isinstance(value, Prior) and not isinstance(value, Gamma):
        raise TypeError(f"the prior of {name} must be Gamma, not {type(value).__name__}")
    if value is not None:
        checks.real(value.typical if isinstance(value, Gamma) else value, name, 1e-100, most)


def modelled(table: Table, given: tuple[Name, ...]) -> tuple[Name, ...]:
    """Return the table's columns but for the given ones, which it must have."""
    if given:
        table.select(given)
    if len(table.names) == len(given):
        raise ValueError(f"{table.argument} has no column to model besides {given[0]!r}")
    return tuple(name for name in table.names if name not in given)


def refuse(table: Table, wrong: np.ndarray, values: np.ndarray, reason: str) -> None:
    """Raise at the first wrong one of the table's values."""
    if entry := find(wrong, np.asarray):
        raise ValueError(
            f"{place(table.argument, table.names[entry[1]])}, row {entry[0]} is {values[entry]:g}, {reason}"
        )


def refuse_vast(table: Table, total: float) -> None:
    if total > MAX_TOTAL:
        raise ValueError(
            f"the counts in {table.argument} sum to {total:.3g}, and the limit is {MAX_TOTAL:g}: "
            "model numbers so large with dpfast.Gaussian"
        )


def totals(values: np.ndarray) -> np.ndarray:
    """Return each column's sum, missing values left out."""
    return np.sum(values, axis=0, dtype=float, where=~np.isnan(values))


def by_column(*settings: Iterable[Setting]) -> tuple[Setting, ...]:
    """Lay hyperparameters out as kernels hold them: all of one column's, then the next's."""
    return tuple(value for column in zip(*settings, strict=True) for value in column)


def chosen(setting: Setting | None, defaults: list[Gamma]) -> list[Any]:
    return defaults if setting is None else [setting] * len(defaults)


@dataclass(frozen=True, eq=False)
class ScalarModel(Model):
    """Columns that are independent within a cluster, each with its own values of `hyper_names` in `hyper`."""

    hyper_names: ClassVar[tuple[str, ...]]
    kind: ClassVar[Kind]
    parameter_name: ClassVar[str] = ""  # of the one parameter that each column has, if it is so

    names: tuple[Name, ...]
    hyper: tuple[Setting, ...]

    def simulate(
        self, rows: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator, *, fresh: bool
    ) -> dict[Name, np.ndarray]:
        values = np.array(rows, float)
        row, column = np.nonzero(np.isnan(values[:, : len(self.names)]) | fresh)
        values[row, column] = self._draw(values, row, column, drawn, labels[row], rng)
        return self.decode(values)

    def _draw(
        self, rows: np.ndarray, row: Any, column: Any, drawn: np.ndarray, cluster: Any, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a value for each entry of `row` and `column`, from the parameters `drawn[cluster]`."""
        raise NotImplementedError

    @property
    def kinds(self) -> dict[Name, Kind]:
        return dict.fromkeys(self.names, self.kind) | dict.fromkeys(self.given, "given")

    @property
    def given(self) -> tuple[Name, ...]:
        return ()

    @property
    def description(self) -> str:
        notes = [f"given {name}" for name in self.given]
        return ", ".join([f"{super().description} on {plural(len(self.names), 'column')}", *notes])

    @property
    def parameter_axes(self) -> Axes:
        return {self.parameter_name: (self.names,)} if self.parameter_name else {}

    @property
    def prior(self) -> dict[str, Any]:
        step = len(self.hyper_names)
        return {name: self.hyper[at::step] for at, name in enumerate(self.hyper_names)}

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        step = len(self.hyper_names)
        return {
            name: hyper[:, at::step] for at, name in enumerate(self.hyper_names) if isinstance(self.hyper[at], Gamma)
        }

    @property
    def n_learned(self) -> int:
        return sum(isinstance(setting, Gamma) for setting in self.hyper)
