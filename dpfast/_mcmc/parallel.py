"""Moved to dpfast.moves._anchored."""

from dpfast.moves._anchored import SHARD_ROWS, default_anchors, draw_anchored

__all__ = ["SHARD_ROWS", "default_anchors", "draw_anchored"]
