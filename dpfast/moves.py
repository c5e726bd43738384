"""The Markov kernels on partitions. Each is exact, and works with every family and process.

A list of them passed as `moves=` runs each once an iteration, in order; the steps on hyperparameters
and latent values follow by themselves. Left out, the schedule is tuned to the data in warm-up.
"""

from dataclasses import dataclass

from dpfast._common import checks
from dpfast._common.saved import Saved

__all__ = ["Gibbs", "Move", "ParallelGibbs", "SplitMerge"]

MAX_SHARDS = 1024


class Move(Saved):
    """The base class of moves."""


@dataclass(frozen=True)
class Gibbs(Move):
    """A collapsed Gibbs sweep over the rows, in turn.

    Parameters
    ----------
    lazy : bool
        Seldom visit rows that sit deep inside a large cluster, with a correction that keeps the sweep
        exact. Warm-up learns which they are; until then, and with ``lazy=False``, every row is visited.
    large : int
        The size from which a cluster counts as large.
    """

    lazy: bool = True
    large: int = 50

    def __post_init__(self) -> None:
        if self.lazy not in (True, False):
            raise TypeError(f"lazy must be True or False, not {self.lazy!r}")
        checks.integer(self.large, "large", 1)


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

    def __post_init__(self) -> None:
        checks.integer(self.scans, "scans", 0, 1000)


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

    def __post_init__(self) -> None:
        if self.shards is not None:
            checks.integer(self.shards, "shards", 1, MAX_SHARDS)
        if self.anchors is not None:
            checks.integer(self.anchors, "anchors", 1)
