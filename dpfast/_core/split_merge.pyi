from dpfast._core.regions import Regions
from dpfast._core.state import Move

class Proposer(Move):
    proposals: int
    pilot: int
    splits: int
    merges: int
    accepted_splits: int
    accepted_merges: int
    work: float
    favour: float
    def __init__(
        self,
        proposals: int = 1,
        scans: int = 0,
        guided: float = 0.0,
        growth: float = 0.25,
        survival: float = 1.0,
        pilot: int = 512,
        regions: Regions | None = None,
    ) -> None: ...
