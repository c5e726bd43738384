"""A posterior's label-free draws, for ArviZ."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._common import __version__
from dpfast._results.convergence import TRACES
from dpfast._results.naming import entry_names
from dpfast._results.sampled import SampledFindings


def to_arviz(findings: SampledFindings) -> Any:
    """Return an `InferenceData` under ArviZ 0.23, and an `xarray.DataTree` under 1.x."""
    try:
        import arviz
        import xarray
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install 'dpfast[arviz]'") from error

    draws = {name: findings.draws.trace(name) for name in TRACES}
    draws |= findings.hyperparameters
    chains, count = draws["entropy"].shape
    model = findings.problem.model
    indices = {"chain": np.arange(chains), "draw": np.arange(count)}
    variables, columns = {}, {}
    for name, values in draws.items():
        name = name.replace("/", "_")  # a DataTree reads a slash as a path
        axes = [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        variables[name] = (["chain", "draw", *axes], np.array(values))
        for axis, length in zip(axes, values.shape[2:], strict=True):
            # A concentration has an entry for each categorical column, and these may be as many as the others.
            columns[axis] = list(range(length)) if "concentration" in name else entry_names(model, length)
    about = {"inference_library": "dpfast", "inference_library_version": __version__}
    groups = {
        "posterior": xarray.Dataset(variables, indices | columns, about),
        "sample_stats": xarray.Dataset({"lp": variables["log_joint"]}, indices, about),
    }
    tree = xarray.DataTree.from_dict(groups)
    return arviz.from_datatree(tree) if hasattr(arviz, "from_datatree") else tree
