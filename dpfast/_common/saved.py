"""The base of every class that a saved file may hold."""

from functools import cached_property
from typing import Any

SUBCLASSES: dict[str, type] = {}  # by qualified name: how a file finds a user's class without importing it


def qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


class Saved:
    """Mixin for dataclasses that a saved file may hold. They are rebuilt from their init fields.

    Each of dpfast's own needs a tag in `dpfast._io.tags`.
    """

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        SUBCLASSES[qualified_name(cls)] = cls

    def __getstate__(self) -> dict[str, Any]:
        """Leave cached properties out of a pickle."""
        kept = (name for name in vars(self) if not isinstance(getattr(type(self), name, None), cached_property))
        return {name: vars(self)[name] for name in kept}
