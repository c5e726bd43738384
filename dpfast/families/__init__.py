"""The families: what one cluster looks like."""

from dpfast.families._base import Costs, Family, Model
from dpfast.families._gaussian import Gaussian

__all__ = ["Costs", "Family", "Gaussian", "Model"]
