"""Variational inference for any conjugate family (Blei and Jordan 2006)."""
