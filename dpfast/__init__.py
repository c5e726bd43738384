"""Exact, fast Bayesian inference for Dirichlet process mixtures."""
