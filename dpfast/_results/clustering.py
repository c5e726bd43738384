"""One clustering that stands for a posterior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from dpfast._common.text import listed
from dpfast._results.mixtures import Mixtures
from dpfast._results.parameters import Matching, Parameters, cluster_parameters


class Clustering(ABC):
    """An estimated partition of the rows. Everything but `labels` and `sizes` is computed on first use.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        From 0, the largest cluster.
    sizes : ndarray of shape (K,)
    probabilities : ndarray of shape (n, K)
        The posterior probability that each row is in each cluster. Rows sum to 1.
    parameters : mapping from str to Interval
        "weight" and the family's parameters, in the data's units, with the cluster on the first axis. Each has
        `mean`, and `lower` and `upper` ends of a 95% interval, and acts as the array of its means.
    expected_loss : float
    """

    labels: np.ndarray
    sizes: np.ndarray

    @property
    @abstractmethod
    def probabilities(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def _mixtures(self) -> Mixtures: ...

    @property
    @abstractmethod
    def _matching(self) -> Matching: ...

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    @cached_property
    def parameters(self) -> Parameters:
        return cluster_parameters(self._mixtures, self._matching, self.sizes)

    def __repr__(self) -> str:
        sizes = listed(self.sizes.tolist(), "{:,}".format)
        return f"<Clustering of {self.sizes.sum():,} rows; sizes {sizes}>"
