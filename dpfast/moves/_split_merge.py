"""Proposals that split a cluster or merge two. src/moves/split_merge.pyx has the method and its proof."""

from __future__ import annotations

from dataclasses import dataclass

from dpfast._common import checks
from dpfast._core import split_merge, state
from dpfast._core.regions import Regions
from dpfast.moves._base import Move, Target

GUIDED_DIMENSION = 5  # from here up, single rows say too little about a group to seed a split
WIDE_DIMENSION = 32  # from here up, refreshing the parts costs more than dealing a batch
FEW_ROWS = 500  # below this, the same holds of any batch
PILOT_ROWS, PILOT_ROWS_A_COLUMN = 128, 16  # enough for the restricted scans to fit both parts
DEFAULT_SCANS = 3
SURVIVAL = 1 / 128  # the chance that a proposal which looks hopeless is carried through


@dataclass(frozen=True)
class SplitMerge(Move):
    """One proposal to split a cluster or to merge two.

    Parameters
    ----------
    scans : int
        0 allocates the rows sequentially (Dahl 2005). More first runs that many restricted Gibbs scans
        (Jain and Neal 2004), on a sample of the rows where there are many. One proposal in four stays
        sequential, because scans seldom retrace an arbitrary split, and so could not undo it.
    """

    scans: int = 0

    needs = ("conjugacy",)

    def __post_init__(self) -> None:
        checks.integer(self.scans, "scans", 0, 1000)

    def compile(self, target: Target) -> list[state.Move]:
        target.proposers.append(proposer(target.kernel.n_rows, target.dimension, self.scans))
        return [target.proposers[-1]]


def proposer(
    n_rows: int, dimension: int, scans: int = 0, *, selective: bool = False, regions: Regions | None = None
) -> split_merge.Proposer:
    """Return a compiled split-merge move. A selective one gives up early on most proposals that look hopeless."""
    if scans:
        guided = 0.75
    elif dimension < GUIDED_DIMENSION:
        guided = 0.0
    else:
        guided = 0.25 if selective else 0.5
    batches_are_dear = dimension >= GUIDED_DIMENSION or n_rows < FEW_ROWS
    doubling = dimension >= WIDE_DIMENSION or (selective and batches_are_dear)
    return split_merge.Proposer(
        scans=scans or DEFAULT_SCANS,
        guided=guided,
        growth=1.0 if doubling else 0.25,
        survival=SURVIVAL if selective else 1.0,
        pilot=PILOT_ROWS + PILOT_ROWS_A_COLUMN * dimension,
        regions=regions,
    )
