"""The sweep that visits the rows in turn."""

from __future__ import annotations

from dataclasses import dataclass

from dpfast._common import checks
from dpfast._core import gibbs, schedule, state
from dpfast.moves import _reuse
from dpfast.moves._base import Move, Target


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

    def compile(self, target: Target) -> list[state.Move]:
        if not target.kernel.is_conjugate:
            return [schedule.Call(_reuse.sweep)]
        if not self.lazy or self.large >= target.kernel.n_rows:
            return [gibbs.GibbsSweep()]
        target.lazy_sweeps.append(gibbs.GibbsSweep(target.chances, self.large))
        return [target.lazy_sweeps[-1]]
