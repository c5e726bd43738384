"""The Python side of a user's own compiled family."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from dpfast._core import family
from dpfast._data.table import Table
from dpfast.families._base import Costs, Kind, Model, Name
from dpfast.families._scalars import check_setting
from dpfast.priors import Prior


def get_include() -> str:
    """Return the folder to put on the C compiler's include path, to build a family against dpfast's .pxd files."""
    return str(Path(family.__file__).parent)


@dataclass(frozen=True, eq=False)
class CompiledFamily(Model):
    """A base for a family whose kernel reads an (n, d) array of numbers, with NaN for missing ones.

    A subclass is a frozen dataclass. Its fields are the kernel's hyperparameters, in order: each a number or,
    to have it learned, a `priors.Gamma`.

    Attributes
    ----------
    compiled : class
        The kernel, which is made as ``compiled(values, hyper)``.
    kind : "continuous" or "count"
        Counts are checked to be whole and not negative.
    """

    compiled: ClassVar[Any]
    kind: ClassVar[Kind] = "continuous"

    names: tuple[Name, ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name, value in self._settings.items():
            if isinstance(value, Prior):
                check_setting(value, name, 1e100)
            elif not np.isscalar(value) or isinstance(value, str) or not np.isfinite(value):
                raise TypeError(f"{name} must be a finite number or a priors.Gamma, not {value!r}")

    @property
    def _settings(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.name != "names"}

    def bind(self, table: Table) -> CompiledFamily:
        return replace(self, names=table.names)

    def encode(self, table: Table) -> np.ndarray:
        table = table.select(self.names)
        return table.counts() if self.kind == "count" else table.numbers()

    def kernel(self, rows: np.ndarray, latent: None = None) -> family.Family:
        return self.compiled(rows, list(self._settings.values()))

    def random(self, drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a row of data for each row of parameters. Columns must be independent, if any are to be imputed."""
        raise NotImplementedError(f"{type(self).__name__} cannot make or impute data: it has no `random` method")

    def simulate(
        self, rows: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator, *, fresh: bool
    ) -> dict[Name, np.ndarray]:
        return self.decode(
            np.where(np.isnan(rows) | fresh, np.reshape(self.random(drawn[labels], rng), rows.shape), rows)
        )

    @property
    def kinds(self) -> dict[Name, Kind]:
        return dict.fromkeys(self.names, self.kind)

    @property
    def prior(self) -> dict[str, Any]:
        return self._settings

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        settings = enumerate(self._settings.items())
        return {name: hyper[:, at] for at, (name, value) in settings if isinstance(value, Prior)}

    @property
    def n_learned(self) -> int:
        return sum(isinstance(value, Prior) for value in self._settings.values())

    @property
    def costs(self) -> Costs:
        return Costs(60.0 * len(self.names), 60.0 * len(self.names), 20 + 400.0 * len(self.names) * self.n_learned)
