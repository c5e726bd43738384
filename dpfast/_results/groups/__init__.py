"""Join each snapshot's components into groups, and find the groups and components that stand for all snapshots."""

from dpfast._results.groups.finder import GroupFinder, Grouping, JoinTree, count_groups

__all__ = ["GroupFinder", "Grouping", "JoinTree", "count_groups"]
