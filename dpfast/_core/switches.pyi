from collections.abc import Sequence

from dpfast._core.family import Family

def link(blocks: Sequence[Family]) -> None: ...
