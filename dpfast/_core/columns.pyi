from collections.abc import Iterable

from dpfast._core.family import Family

class Columns(Family):
    def __init__(self, blocks: Iterable[Family]) -> None: ...
