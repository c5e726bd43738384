"""Spot columns that would be modelled without complaint, though not as the user means."""

import re

import numpy as np

from dpfast._data.column import Column, Level, Name

_NUMBER = re.compile(r"[<>≤≥~]?\s*[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£¥]?")
_HOLES = {"na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "nil", "missing", "nd", "n.d.", "?", "-", "--", "."}
_ID_WORDS = {"id", "uid", "uuid", "identifier", "rowid", "rownames", "unnamed"}
_COUNTER_WORDS = _ID_WORDS | {"index", "idx", "row", "key", "no", "nr", "serial"}
_CAST = "give it a categorical type or pass family= to model it as it is"


def spelling(level: Level) -> str:
    """What is left of a category when type, case and white space are ignored."""
    return "".join(str(level).casefold().split())


def fault(column: Column, name: Name, named: bool) -> str | None:
    """Say what makes a column unfit for a family chosen by default, and what to do about it."""
    n_present = len(column.values) - int(np.count_nonzero(column.missing))
    if n_present == 0:
        return "has no values, all being missing: drop it"
    if column.categorical:
        return None
    if column.is_numeric:
        if named and n_present == len(column.values) and _numbers_rows(column, name):
            return "looks like a row number or identifier: drop it, or pass family= to model it as it is"
        return None
    levels, codes = column.factors
    if example := _number_as_text(levels, np.bincount(codes[codes >= 0])):
        return f"holds numbers read as text, {example}: convert it to numbers, with NaN for missing values; or {_CAST}"
    if n_present >= (5 if _words(name) & _COUNTER_WORDS else 20) and len(levels) > 0.9 * n_present:
        return (
            f"looks like row identifiers, dates or free text, with {len(levels):,} different values in {n_present:,} "
            f"rows (such as {levels[0]!r}): drop it, or {_CAST}"
        )
    return None


def _words(name: Name) -> set[str]:
    """The first and last words of a name such as "customerID" or "id_2"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
    return {word.lower() for word in words[:1] + words[-1:]}


def _numbers_rows(column: Column, name: Name) -> bool:
    values = column.decoded()
    whole = all(type(label) is int for label in column.labels) if column.labels else values.dtype.kind in "iu"
    if not whole or len(values) < 5:
        return False
    words = _words(name)
    if words & _ID_WORDS or str(name).lower() in _COUNTER_WORDS - {"no"}:
        return len(np.unique(values)) == len(values)
    # Under any other name, only 0, 1, 2, ... or 1, 2, 3, ... counts: consecutive years or ages are measurements.
    long_enough = len(values) >= 20 or bool(words & _COUNTER_WORDS)
    return long_enough and values[0] in (0, 1) and np.array_equal(values, np.arange(len(values)) + int(values[0]))


def _number_as_text(levels: tuple[Level, ...], counts: np.ndarray) -> str | None:
    """Point to the evidence that a column of text is meant as numbers."""
    if not any(isinstance(level, str) for level in levels):
        return None
    numeric = np.array([not isinstance(level, str) or bool(_NUMBER.fullmatch(level.strip())) for level in levels])
    if not numeric.any():
        return None
    words = [level for level, is_number in zip(levels, numeric, strict=True) if not is_number]
    only_holes = all(spelling(word) in _HOLES for word in words)
    # "1", "2", "3", "4+" are categories; many different numbers with a few stray words are not.
    if not only_holes and not (numeric.sum() > 10 and counts[numeric].sum() >= 0.9 * counts.sum()):
        return None
    return f"because of {words[0]!r}" if words else f"such as {max(levels, key=lambda level: len(str(level)))!r}"
