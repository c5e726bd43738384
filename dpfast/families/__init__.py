"""The families: what one cluster looks like."""

from dpfast.families._base import Costs, Family, Model
from dpfast.families._binomial import Binomial
from dpfast.families._categorical import Categorical
from dpfast.families._columns import Columns
from dpfast.families._compiled import CompiledFamily
from dpfast.families._custom import Custom
from dpfast.families._diagonal import DiagonalGaussian
from dpfast.families._exponential import Exponential
from dpfast.families._gaussian import Gaussian
from dpfast.families._location import GaussianLocation
from dpfast.families._multinomial import Multinomial
from dpfast.families._poisson import Poisson
from dpfast.families._regression import Regression
from dpfast.families._student import StudentT

__all__ = [
    "Binomial",
    "Categorical",
    "Columns",
    "CompiledFamily",
    "Costs",
    "Custom",
    "DiagonalGaussian",
    "Exponential",
    "Family",
    "Gaussian",
    "GaussianLocation",
    "Model",
    "Multinomial",
    "Poisson",
    "Regression",
    "StudentT",
]
