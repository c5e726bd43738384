"""A bound family in words: its columns, and what is fixed and what is learned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dpfast._common.text import listed, printable
from dpfast._data.column import Name
from dpfast.priors import Prior

MOST_SHOWN, MOST_PRIORS_SHOWN = 6, 2  # in any list, so that each line stays short


def described(description: str, columns: Sequence[Name], prior: Mapping[str, Any]) -> str:
    lines = {"columns": listed(columns, printable, MOST_SHOWN)}
    lines |= {name: _setting(value) for name, value in prior.items()}
    width = max(map(len, lines))
    return description + "".join(f"\n  {name:{width}}  {text}" for name, text in lines.items())


def _setting(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "learned, under a prior that suits the data"
    if isinstance(value, tuple):  # one for each column, which are all fixed or all learned
        shown = list(map(_value, value))
        value, most = value[0], MOST_PRIORS_SHOWN if isinstance(value[0], Prior) else MOST_SHOWN
        text = shown[0] if len(set(shown)) == 1 else f"[{listed(shown, str, most)}]"
    else:
        text = _value(value)
    return f"learned, under {text}" if isinstance(value, Prior) else f"fixed at {text}"


def _value(value: Any) -> str:
    if is_dataclass(value):
        given = {field.name: getattr(value, field.name) for field in fields(value)}
        arguments = (f"{name}={_value(part)}" for name, part in given.items() if np.any(part != np.inf))
        return f"{type(value).__name__}({', '.join(arguments)})"
    array = np.asarray(value)
    if array.ndim > 1:
        return f"a matrix with diagonal {_value(array.diagonal())}"
    return f"[{listed(array.tolist(), _value, MOST_SHOWN)}]" if array.ndim else f"{float(array):.4g}"
