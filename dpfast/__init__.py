"""Exact, fast Bayesian inference for Dirichlet process mixtures."""

from importlib.util import find_spec

if find_spec("dpfast._core.vector") is None:
    raise ImportError(
        "dpfast's compiled modules are missing: this is an unbuilt source tree. "
        "Build it with `pip install -e .` in the checkout, or start Python elsewhere to use an installed copy."
    )

from dpfast import moves, partitions, plot, priors, random
from dpfast._chain import Chain
from dpfast._convergence import ConvergenceWarning
from dpfast._core.vector import simd
from dpfast._posterior import Posterior
from dpfast._sample import load, sample
from dpfast.families import DiagonalGaussian, Gaussian, GaussianLocation, Regression
from dpfast.processes import DirichletProcess, FiniteDirichlet, MixtureOfFinite, PitmanYor

__version__ = "0.1.0"

__all__ = [
    "Chain",
    "ConvergenceWarning",
    "DiagonalGaussian",
    "DirichletProcess",
    "FiniteDirichlet",
    "Gaussian",
    "GaussianLocation",
    "MixtureOfFinite",
    "PitmanYor",
    "Posterior",
    "Regression",
    "load",
    "moves",
    "partitions",
    "plot",
    "priors",
    "random",
    "sample",
    "simd",
]
