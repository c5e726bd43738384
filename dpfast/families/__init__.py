"""The families: what one cluster looks like."""

from dpfast.families._base import Costs, Family, Model
from dpfast.families._custom import Custom
from dpfast.families._diagonal import DiagonalGaussian
from dpfast.families._gaussian import Gaussian
from dpfast.families._location import GaussianLocation
from dpfast.families._regression import Regression

__all__ = ["Costs", "Custom", "DiagonalGaussian", "Family", "Gaussian", "GaussianLocation", "Model", "Regression"]
