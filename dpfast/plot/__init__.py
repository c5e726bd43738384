"""Pictures of a posterior. Each function draws on `ax`, or on a new figure, and returns the axes.

They need Matplotlib: ``pip install 'dpfast[plot]'``.
"""

from dpfast.plot._chains import n_clusters, trace
from dpfast.plot._clusters import clusters, similarity
from dpfast.plot._conditional import conditional
from dpfast.plot._density import density
from dpfast.plot._groups import profiles, tree
from dpfast.plot._replicates import replicates
from dpfast.plot._shares import shares

__all__ = [
    "clusters",
    "conditional",
    "density",
    "n_clusters",
    "profiles",
    "replicates",
    "shares",
    "similarity",
    "trace",
    "tree",
]
