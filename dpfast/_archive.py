"""Saved runs: one versioned .npz file, with no pickle in it."""

from typing import Any

_CLASSES: dict[str, type] = {}


def _saved_name(cls: type) -> str:
    """Our own classes go by their bare names, so that moving a module does not break old files."""
    return cls.__name__ if cls.__module__.partition(".")[0] == "dpfast" else f"{cls.__module__}.{cls.__qualname__}"


class Saved:
    """Mixin for dataclasses that a saved file may hold. They are rebuilt from their init fields."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _CLASSES[_saved_name(cls)] = cls
