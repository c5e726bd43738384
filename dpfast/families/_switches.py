"""What the models with a switch for each column share. src/families/switches.pxd gives the prior."""

from __future__ import annotations

import math

import numpy as np

# The log prior density of an idle normal's mean and precision at their standardised values, 0 and 1, plus the entropy
# of their posterior, is this less the log of the number of rows.
IDLE_LOG_MASS = 1.5


def relevant_columns(switches: np.ndarray) -> np.ndarray:
    """Return the positions of the switches that are on, as a kernel reads them."""
    return np.flatnonzero(switches >= 0.5)


def log_switch_mass(switches: np.ndarray, sizes: np.ndarray) -> float:
    """Return the log prior mass of the switches that suit clusters of these sizes. Any suit a single cluster."""
    d, r = len(switches), len(relevant_columns(switches))
    if len(sizes) == 1:
        return 0.0
    return math.lgamma(r + 1) + math.lgamma(d - r + 1) - math.lgamma(d + 1)


def log_idle_mass(n_idle: int, sizes: np.ndarray) -> float:
    """Approximate the log prior mass of the means and precisions that the rows leave open to the idle columns."""
    return n_idle * (IDLE_LOG_MASS - math.log(sizes.sum()))
