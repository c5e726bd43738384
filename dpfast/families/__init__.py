"""The families: what one cluster looks like."""

from dpfast.families._base import Costs, Family, Model
from dpfast.families._beta_binomial import BetaBinomial
from dpfast.families._binomial import Binomial
from dpfast.families._categorical import Categorical
from dpfast.families._columns import Columns
from dpfast.families._compiled import CompiledFamily
from dpfast.families._custom import Custom
from dpfast.families._diagonal import DiagonalGaussian
from dpfast.families._dirichlet_multinomial import DirichletMultinomial
from dpfast.families._exponential import Exponential
from dpfast.families._gaussian import Gaussian
from dpfast.families._location import GaussianLocation
from dpfast.families._measured import Measured
from dpfast.families._multinomial import Multinomial
from dpfast.families._negative_binomial import NegativeBinomial
from dpfast.families._poisson import Poisson
from dpfast.families._regression import Regression
from dpfast.families._student import StudentT
from dpfast.families._von_mises import VonMises

__all__ = [
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Columns",
    "CompiledFamily",
    "Costs",
    "Custom",
    "DiagonalGaussian",
    "DirichletMultinomial",
    "Exponential",
    "Family",
    "Gaussian",
    "GaussianLocation",
    "Measured",
    "Model",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Regression",
    "StudentT",
    "VonMises",
]
