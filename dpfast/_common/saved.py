"""The mark of a class that a saved file may hold."""

from functools import cached_property
from typing import Any

CLASSES: dict[str, type] = {}


def saved_name(cls: type) -> str:
    """Our own classes go by their bare names, so that moving a module does not break old files."""
    return cls.__name__ if cls.__module__.partition(".")[0] == "dpfast" else f"{cls.__module__}.{cls.__qualname__}"


class Saved:
    """Mixin for dataclasses that a saved file may hold. They are rebuilt from their init fields."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        CLASSES[saved_name(cls)] = cls

    def __getstate__(self) -> dict[str, Any]:
        """Leave cached properties out of a pickle."""
        kept = (name for name in vars(self) if not isinstance(getattr(type(self), name, None), cached_property))
        return {name: vars(self)[name] for name in kept}
