"""Warm-up: the search for the posterior, and the tuning of the moves. Its steps need not be exact."""
