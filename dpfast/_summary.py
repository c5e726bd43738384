"""A posterior on one screen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dpfast import _convergence
from dpfast._answers.clustering import Clustering, n_values
from dpfast._answers.interval import Interval, ends
from dpfast._text import Block, Grid, Heading, Report, interval, plural, printable
from dpfast.families._base import Model, Name

if TYPE_CHECKING:
    from dpfast._posterior import Posterior

MAX_CLUSTERS, MAX_PARAMETERS, MAX_NAMES, MAX_COUNTS, MAX_HYPERPARAMETERS = 12, 3, 6, 8, 8
MAX_VALUES = 2**17  # parameters of all clusters together; more would take seconds to draw


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """The model, the estimated clustering, the number of clusters and the state of the chains, to be printed."""

    blocks: list[Block]

    def _blocks(self) -> list[Block]:
        return self.blocks


def summarise(posterior: Posterior) -> Summary:
    run = posterior._run
    model = run.problem.model
    return Summary(
        [
            Heading(f"Mixture of {plural(run.problem.n_rows, 'row')}"),
            f"Family: {printable(model.description, 280)}",
            f"Columns: {_columns(model)}",
            f"Process: {printable(repr(run.problem.process), 180)}",
            f"{plural(len(run.chains), 'chain')} of {plural(run.n_draws, 'draw')}. "
            + _convergence.verdict(_convergence.assess(run).problems, run),
            *_clustering(posterior.clustering(), model),
            *_n_clusters(posterior.n_clusters.ravel()),
            *_hyperparameters(posterior),
        ]
    )


def entry_names(model: Model, length: int) -> list[Name]:
    """Name the entries of a parameter by the columns, where they can be nothing else, and otherwise by position."""
    names = [name for name, kind in model.kinds.items() if kind != "given"]
    kinds = {model.kinds[name] for name in names}
    if kinds == {"continuous"} and len(names) == 1 < len(model.kinds):  # a regression's go by its covariates
        names = [name for name in model.kinds if name not in names]
    return names if len(names) == length and kinds in ({"continuous"}, {"count"}) else list(range(length))


def _columns(model: Model) -> str:
    groups: dict[str, list[Name]] = {}
    for name, kind in model.kinds.items():
        groups.setdefault(kind, []).append(name)
    return "; ".join(
        f"{len(names):,} {kind} ({', '.join(map(printable, names[:MAX_NAMES]))}{', ...' * (len(names) > MAX_NAMES)})"
        for kind, names in groups.items()
    )


def _clustering(clustering: Clustering, model: Model) -> list[Block]:
    sizes, count = clustering.sizes, min(clustering.n_clusters, MAX_CLUSTERS)
    affordable = len(sizes) * n_values(clustering._mixtures) <= MAX_VALUES
    parameters = (
        {name: value for name, value in clustering.parameters.items() if name != "weight"} if affordable else {}
    )
    entries = _telling_entries(parameters, model, sizes[:count])
    rows = [
        [str(k), f"{sizes[k]:,}", f"{sizes[k] / sizes.sum():.1%}", *(interval(*values[:, k]) for _, values in entries)]
        for k in range(count)
    ]
    blocks: list[Block] = [
        Heading(f"Estimated clustering: {plural(len(sizes), 'cluster')}"),
        Grid(["cluster", "rows", "share", *(name for name, _ in entries)], rows),
    ]
    if len(sizes) > count:
        blocks += [f"and {len(sizes) - count:,} more, with {plural(int(sizes[count:].sum()), 'row')} in all."]
    note = "Posterior means with 95% intervals. " * bool(entries)
    return [*blocks, f"{note}clustering().parameters has all the parameters."]


def _telling_entries(parameters: dict[str, Interval], model: Model, sizes: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Return the few entries that best tell the clusters apart: names, and (3, clusters) means and ends."""
    names, parts = [], [np.empty((3, len(sizes), 0))]
    for name, value in parameters.items():
        length = value.mean[0].size
        if value.mean.ndim <= 2 or length == 1:
            label = printable(name, 20)
            names += [label] if length == 1 else [f"{label}[{printable(at, 16)}]" for at in entry_names(model, length)]
            parts.append(np.stack([part[: len(sizes)].reshape(-1, length) for part in vars(value).values()]))
    mean, lower, upper = values = np.concatenate(parts, axis=2)
    shares = sizes / sizes.sum()
    with np.errstate(all="ignore"):
        contrast = np.round(np.nan_to_num(shares @ np.abs(mean - shares @ mean) / (shares @ (upper - lower))), 6)
    return [(names[at], values[..., at]) for at in np.sort(np.argsort(-contrast, kind="stable")[:MAX_PARAMETERS])]


def _n_clusters(draws: np.ndarray) -> list[Block]:
    counts, times = np.unique(draws, return_counts=True)
    likeliest = np.sort(np.argsort(-times, kind="stable")[:MAX_COUNTS])
    low, high = np.quantile(draws, [0.025, 0.975], method="inverted_cdf")
    return [
        Heading(f"Posterior of the number of clusters: mean {draws.mean():,.1f}, 95% interval {low:,} to {high:,}"),
        Grid(
            ["clusters", *map(str, counts[likeliest])],
            [["probability", *(f"{share:.3f}" for share in times[likeliest] / len(draws))]],
        ),
        "This counts the small clusters that come and go in the draws, so it tends to exceed the number of real "
        "groups. For those, read the estimated clustering.",
    ]


def _hyperparameters(posterior: Posterior) -> list[Block]:
    rows = []
    for name, shape in list(posterior.hyperparameters.shapes.items())[:MAX_HYPERPARAMETERS]:
        if np.prod(shape) == 1:
            draws = posterior.hyperparameters[name].ravel().astype(float)
            rows.append([printable(name), interval(draws.mean(), *ends(draws, 0.95))])
        else:
            rows.append([printable(name), f"an array of {' by '.join(map(str, shape))}"])
    return [Heading("Learned hyperparameters"), Grid(["", "mean [95% interval]"], rows)] if rows else []
