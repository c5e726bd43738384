"""Quadrature, for compiled callers only."""
