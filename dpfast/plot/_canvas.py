"""What the plots share: axes, colours, and a sample of the fitted rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from dpfast._common.text import printable
from dpfast._results.base import findings_of
from dpfast._results.clustering import Clustering
from dpfast._results.columns import chosen_names
from dpfast._results.findings import Findings
from dpfast._results.sampled import SampledFindings
from dpfast.families._base import Name, count_rows, take

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CELLS = 2**24  # of the rows that are decoded for a plot
FEWEST_ROWS = 100
GROSS = 5  # times the width of the middle 90%: a value this far out would flatten the picture


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        if not hasattr(ax, "figure") or not hasattr(ax, "plot"):
            raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("dpfast.plot needs Matplotlib: pip install 'dpfast[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]


def sampled(posterior: Any) -> SampledFindings:
    findings = findings_of(posterior)
    if not isinstance(findings, SampledFindings):
        raise TypeError(f"posterior must be a result of dpfast.sample, not {type(posterior).__name__}")
    return findings


def label(ax: Axes, x: Name, y: Name) -> None:
    for name, write in (x, ax.set_xlabel), (y, ax.set_ylabel):
        write(printable(name, 60) if isinstance(name, str) else f"column {name}", parse_math=False)


def some_rows(n_rows: int, most: int) -> np.ndarray:
    return np.arange(n_rows) if n_rows <= most else np.sort(np.random.default_rng(0).choice(n_rows, most, False))


def colours(clustering: Clustering) -> np.ndarray:
    """Return an RGB row for each cluster. Outliers are black, and past the twentieth the colours repeat."""
    from matplotlib import colormaps

    strong_then_pale = colormaps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]
    result = strong_then_pale[np.arange(clustering.n_clusters) % len(strong_then_pale)]
    if clustering.matching.has_outliers:
        result[-1] = 0
    return result


def cluster_names(clustering: Clustering) -> list[str]:
    names = list(map(str, range(clustering.n_clusters)))
    return [*names[:-1], "outliers"] if clustering.matching.has_outliers else names


class Shown:
    """At most `most` of the fitted rows, in the user's units."""

    def __init__(self, findings: Findings, most: int) -> None:
        self.mixtures = mixtures = findings.mixtures
        if count_rows(mixtures.examples) < mixtures.n_rows:
            raise NotImplementedError(
                "this plot shows rows, and a Dask array's stay on the workers: use plot.tree or trace"
            )
        self.kinds = mixtures.model.kinds
        self.rows = some_rows(mixtures.n_rows, min(most, max(FEWEST_ROWS, MAX_CELLS // len(self.kinds))))
        self.columns = mixtures.model.decode(take(mixtures.examples, self.rows))

    def of_kind(self, *kinds: str) -> list[Name]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def chosen(self, columns: Any, default: list[Name]) -> list[Name]:
        if columns is None:
            return default
        names = chosen_names(self.mixtures.schema, columns)
        if len(names) > 2 or not set(names) <= set(self.kinds):
            raise ValueError(f"columns must be one or two of those that the family models, not {columns!r}")
        return list(names)

    def numbers(self, name: Name) -> np.ndarray:
        if self.kinds[name] == "category" or self.columns[name].dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} holds categories: draw it alone, with plot.density(columns={name!r})")
        values = self.columns[name].astype(float)
        if np.isnan(values).all():
            raise ValueError(f"column {name!r} has no values to draw")
        return values

    def covariate_and_response(self) -> list[Name]:
        """Return the first of each, for a regression; for another family, nothing."""
        given = [name for name in self.of_kind("given") if self.columns[name].dtype.kind in "biuf"]
        responses = self.of_kind("continuous")
        return [given[0], responses[0]] if given and responses and not self.of_kind("count") else []


def extent(values: np.ndarray, margin: float) -> tuple[float, float]:
    """Return a range that holds the values and a margin, but no gross outlier."""
    values = values[~np.isnan(values)]
    low, high = np.quantile(values, [0.05, 0.95])
    if high > low:
        values = values[np.abs(values - (low + high) / 2) <= GROSS * (high - low)]
    width = np.ptp(values) or abs(values[0]) or 1.0
    return values.min() - margin * width, values.max() + margin * width
