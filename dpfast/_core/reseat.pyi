from dpfast._core.family import Family
from dpfast._core.state import Move

class Reseat(Move):
    def __init__(self, scratch: Family, proposals: float) -> None: ...
