"""Join each snapshot's components into groups, and find the groups and components that stand for all snapshots.

`probe` samples the rows, `draw` joins one snapshot's components, `consensus` finds what the snapshots agree on, and
`ownership` relates every snapshot's clusters to that. docs/groups.md gives the rule and its reasons.
"""

from dpfast._results.groups.finder import GroupFinder, JoinTree
from dpfast._results.groups.ownership import Grouping

__all__ = ["GroupFinder", "Grouping", "JoinTree"]
