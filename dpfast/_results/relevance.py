"""The probability that each column separates components."""

from __future__ import annotations

import math

import numpy as np

from dpfast._data.table import Name
from dpfast._results.mixtures import Mixtures


def column_relevance(mixtures: Mixtures) -> dict[Name, float]:
    """Return the share of snapshots in which a column's switch is on, and there are components for it to separate."""
    model = mixtures.model
    names = [name for name, kind in model.kinds.items() if kind != "given"]
    switches = {names[0]: np.ones(len(mixtures))} if len(names) == 1 else model.switches(mixtures.hypers)
    several = mixtures.counts > 1
    return {name: float(np.mean(switches[name] * several)) if name in switches else math.nan for name in names}
