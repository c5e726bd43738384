"""The Dirichlet process and its relatives as objects: draws from them, and their exact laws.

Wherever a `process` is asked for, a number stands for the Dirichlet process with that concentration.
"""

from dpfast.random._laws import alpha_for, expected_clusters, log_probability, n_clusters_pmf
from dpfast.random._measure import Mass, Measure, MeasurePosterior, measure, measure_posterior
from dpfast.random._mixture import Simulation, mixture
from dpfast.random._partition import partition, urn
from dpfast.random._weights import Sticks, dirichlet, stick_breaking

__all__ = [
    "Mass",
    "Measure",
    "MeasurePosterior",
    "Simulation",
    "Sticks",
    "alpha_for",
    "dirichlet",
    "expected_clusters",
    "log_probability",
    "measure",
    "measure_posterior",
    "mixture",
    "n_clusters_pmf",
    "partition",
    "stick_breaking",
    "urn",
]
