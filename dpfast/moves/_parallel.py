"""The sweep that shards of rows take at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dpfast._common import checks
from dpfast._core import gibbs, schedule, state
from dpfast.moves._anchored import AnchoredSweep
from dpfast.moves._base import ALWAYS, Move, Target

MAX_SHARDS = 1024
URN_VISITS = 3000  # the least number of rows that the collapsed sweep after an anchored one should visit
URN_LARGE = 50  # it visits every row of a smaller cluster, which seldom holds an anchor


@dataclass(frozen=True)
class ParallelGibbs(Move):
    """A sweep in which shards of rows work at once, given drawn parameters of the clusters that hold an anchor.

    Parameters
    ----------
    shards : int, optional
        The number of parts into which the rows are cut. By default it follows from the number of rows,
        never from the number of threads, so that one seed gives one result.
    anchors : int, optional
        The number of rows, drawn afresh for each sweep, that stay in place. By default, one in 64.
    """

    shards: int | None = None
    anchors: int | None = None

    needs = ("conjugacy", "drawn parameters")

    def __post_init__(self) -> None:
        if self.shards is not None:
            checks.integer(self.shards, "shards", 1, MAX_SHARDS)
        if self.anchors is not None:
            checks.integer(self.anchors, "anchors", 1)

    def compile(self, target: Target) -> list[state.Move]:
        n_rows = target.kernel.n_rows
        least = min(ALWAYS, 256 * URN_VISITS // n_rows)
        if target.urn_chances is None:
            chances, urn_chances = None, np.full(n_rows, least, np.uint8)
        else:
            chances, urn_chances = target.chances, np.maximum(target.urn_chances, least)
        target.anchored_sweeps.append(AnchoredSweep(n_rows, target.new_kernel, self.shards, self.anchors, chances))
        return [schedule.Call(target.anchored_sweeps[-1]), gibbs.GibbsSweep(urn_chances, URN_LARGE)]
