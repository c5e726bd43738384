from collections.abc import Iterable

from dpfast._core.family import Family

class Columns(Family):
    blocks: tuple[Family, ...]
    parameter_columns: list[int]
    def __init__(self, blocks: Iterable[Family]) -> None: ...
