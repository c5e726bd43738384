"""Pictures of a posterior. Each function draws on `ax`, or on a new figure, and returns the axes.

They need Matplotlib: ``pip install 'dpfast[plot]'``.
"""

from dpfast.plot._chains import n_clusters, trace
from dpfast.plot._clusters import clusters, similarity
from dpfast.plot._density import density

__all__ = ["clusters", "density", "n_clusters", "similarity", "trace"]
