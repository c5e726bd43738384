"""A scikit-learn estimator. It needs the `sklearn` extra."""

from dpfast.sklearn._estimator import DirichletProcessMixture

__all__ = ["DirichletProcessMixture"]
