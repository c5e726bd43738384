"""What a family's arguments say of its prior."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dpfast.families._base import Family, Model
from dpfast.families._columns import Columns, ColumnsModel
from dpfast.priors import Flat


def parts(family: Any) -> Iterator[Family]:
    """Yield a family and all those within it."""
    if isinstance(family, Family):
        yield family
    for block in family.blocks.values() if isinstance(family, Columns) else ():
        yield from parts(block)
    for bound in family.blocks if isinstance(family, ColumnsModel) else ():
        yield from parts(bound.model)


def refuse_improper(family: Any, purpose: str) -> None:
    for part in parts(family):
        for name, value in vars(part).items():
            if isinstance(value, Flat):
                raise ValueError(f"{purpose} needs a proper prior, and {name} has priors.Flat(): use priors.Normal")


def set_by_data(family: Any) -> tuple[str, ...]:
    """Name the arguments whose defaults come from the data; "family" where it is chosen or already bound."""
    if family is None or any(isinstance(part, Model) for part in parts(family)):
        return ("family",)
    names = [name for part in parts(family) for name in part.data_defaults if getattr(part, name) is None]
    return tuple(dict.fromkeys(names))
