"""A posterior on one screen."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from dpfast._common.text import WIDTH, Block, Grid, Heading, Report, interval, listed, plural, printable
from dpfast._results import convergence
from dpfast._results.clustering import Clustering
from dpfast._results.interval import ends
from dpfast._results.mixtures import spread
from dpfast._results.parameters import n_values
from dpfast.families._base import Model, Name, take

if TYPE_CHECKING:
    from dpfast._results.posterior import Posterior

MAX_CLUSTERS, MAX_PARAMETERS, MAX_NAMES, MAX_COUNTS, MAX_HYPERPARAMETERS = 12, 3, 6, 8, 8
MAX_VALUES = 2**17  # parameters of all clusters together; more would take seconds to draw
HIDDEN_NATS = 0.4  # a cut of every cluster into 86% and 14% adds as much entropy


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
            + convergence.verdict(convergence.assess(run).problems, run),
            *_clustering(posterior.clustering(), model),
            *_doubts(posterior),
            *_n_clusters(posterior.n_clusters.ravel()),
            *_hyperparameters(posterior),
        ]
    )


def entry_names(model: Model, length: int) -> list[Name]:
    """Name the entries of a parameter by the columns, where they can be nothing else, and otherwise by position."""
    groups = _by_kind(model)
    groups.pop("category", None)  # their parameters go by level
    if "given" in groups and "count" not in groups and len(groups.get("continuous", ())) == 1:
        del groups["continuous"]  # a regression's go by covariate
    else:
        groups.pop("given", None)
    names = next(iter(groups.values())) if len(groups) == 1 else []
    return names if len(names) == length else list(range(length))


def _by_kind(model: Model) -> dict[str, list[Name]]:
    groups: dict[str, list[Name]] = {}
    for name, kind in model.kinds.items():
        groups.setdefault(kind, []).append(name)
    return groups


def _columns(model: Model) -> str:
    return "; ".join(
        f"{len(names):,} {kind} ({listed(names, printable, MAX_NAMES)})" for kind, names in _by_kind(model).items()
    )


def _clustering(clustering: Clustering, model: Model) -> list[Block]:
    sizes, count = clustering.sizes, min(clustering.n_clusters, MAX_CLUSTERS)
    table = [
        ["cluster", *map(str, range(count))],
        ["rows", *(f"{size:,}" for size in sizes[:count])],
        ["share", *(f"{share:.1%}" for share in sizes[:count] / sizes.sum())],
    ]
    categories, entries = _telling_categories(clustering, model, count), _telling_entries(clustering, model, count)
    for column in filter(None, chain.from_iterable(zip_longest(categories, entries))):
        if sum(2 + max(map(len, cells)) for cells in (*table, column)) <= WIDTH:
            table.append(column)
    header, *rows = zip(*table, strict=True)
    notes = [
        f"And {len(sizes) - count:,} more, with {plural(sizes[count:].sum(), 'row')} in all." * (len(sizes) > count),
        "A category is its cluster's commonest." * bool(categories),
        "Parameters are posterior means with 95% intervals." * bool(entries),
        "See clustering().parameters for more.",
    ]
    title = f"Estimated clustering: {plural(len(sizes), 'cluster')}"
    return [Heading(title), Grid(header, rows), " ".join(filter(None, notes))]


def _doubts(posterior: Posterior) -> list[Block]:
    """Say where the estimated clustering, read alone, would mislead."""
    clustering, notes = posterior.clustering(), list[Block]()
    sizes, mixtures = clustering.sizes, clustering._mixtures
    matches = np.unique([clustering._matching.owners, mixtures.mixture_of], axis=1)[0]
    is_rare = np.bincount(matches, minlength=len(sizes)) < len(mixtures) / 2
    if rare := list(map(str, np.flatnonzero(is_rare[:MAX_CLUSTERS]))):
        notes.append(
            f"Most draws have no match for cluster{'s' * (len(rare) > 1)} {', '.join(rare)}: these are rows whose "
            "place is in doubt, not groups. See clustering().probabilities."
        )
    shares = sizes / sizes.sum()
    if posterior.entropy.mean() > HIDDEN_NATS - shares @ np.log(shares):
        notes.append(
            "The draws cut these clusters into pieces that overlap too much to say which row is in which. "
            "The parameters pool the pieces; densities and predictions do not."
        )
    return notes


def _best(scores: Any) -> np.ndarray:
    return np.sort(np.argsort(-np.round(scores, 6), kind="stable")[:MAX_PARAMETERS])


def _telling_categories(clustering: Clustering, model: Model, count: int) -> list[list[str]]:
    """Return table columns for the few categorical columns that the clusters best predict."""
    names = [name for name, kind in model.kinds.items() if kind == "category"]
    if not names or not isinstance(clustering.labels, np.ndarray):  # a Dask array's rows are not at hand
        return []
    most = max(20, MAX_VALUES // (count * len(model.kinds)))
    members = [np.flatnonzero(clustering.labels == cluster) for cluster in range(count)]
    members = [rows[spread(len(rows), min(len(rows), most))] for rows in members]
    decoded = [model.decode(take(clustering._mixtures.examples, rows)) for rows in members]
    columns, gains = [], []
    for name in names:
        tallies = [Counter(value for value in part[name].tolist() if value is not None) for part in decoded]
        modes = [(tally.most_common(1) or [("-", 0)])[0] for tally in tallies]
        cells = (
            f"{printable(level, 16)} ({times / tally.total():.0%})" if times else level
            for (level, times), tally in zip(modes, tallies, strict=True)
        )
        columns.append([printable(name), *cells])
        gains.append(sum(times for _, times in modes) - max(sum(tallies, Counter()).values(), default=0))
    return [columns[at] for at in _best(gains)]


def _telling_entries(clustering: Clustering, model: Model, count: int) -> list[list[str]]:
    """Return table columns for the few entries of the parameters that best tell the clusters apart."""
    if clustering.n_clusters * n_values(clustering._mixtures) > MAX_VALUES:
        return []
    names, parts = [], [np.empty((3, count, 0))]
    for name, value in clustering.parameters.small.items():
        length = value.mean[0].size
        shown_as_category = "probabilities" in name and "category" in model.kinds.values()
        if name != "weight" and not shown_as_category and (value.mean.ndim <= 2 or length == 1):
            label = printable(name, 28)
            names += [label] if length == 1 else [f"{label}[{printable(at, 20)}]" for at in entry_names(model, length)]
            parts.append(np.stack([part[:count].reshape(-1, length) for part in vars(value).values()]))
    mean, lower, upper = values = np.concatenate(parts, axis=2)
    shares = clustering.sizes[:count] / clustering.sizes[:count].sum()
    with np.errstate(all="ignore"):
        best = _best(np.nan_to_num(shares @ np.abs(mean - shares @ mean) / (shares @ (upper - lower))))
    return [[names[at], *(interval(*three) for three in values[..., at].T)] for at in best]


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
