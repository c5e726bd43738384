"""The weights of a mixture's clusters, given their sizes."""

import numpy as np
from numpy.typing import ArrayLike

from dpfast.random._weights import log_dirichlet


def draw_weights(sizes: np.ndarray, discount: ArrayLike, remainder: ArrayLike, rng: np.random.Generator) -> np.ndarray:
    """Draw from Dirichlet(n₁ − σ, ..., nₖ − σ, remainder). The last weight is that of all the unoccupied clusters.

    `sizes` has the clusters on its last axis, and a size of 0 gets no weight. The other axes hold separate
    mixtures, each with its `discount` and its `remainder`.
    """
    occupied = np.where(sizes > 0, sizes - np.expand_dims(discount, -1), 0)
    unoccupied = np.broadcast_to(remainder, sizes.shape[:-1])[..., np.newaxis]
    shapes = np.concatenate([occupied, unoccupied], axis=-1)
    return np.exp(log_dirichlet(shapes, shapes.shape, rng))
