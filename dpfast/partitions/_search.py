"""The search for the partition of least expected loss.

Greedy descents (rows move, clusters merge) start from draws, and from changes to the best partition so
far that draws suggest. Most run on a thinned set of draws; all the draws have the last word. Effort is
counted in table entries, never in seconds, so one input gives one result.
"""

import numpy as np

from dpfast._core.contingency import Blocks
from dpfast._core.descent import Descent
from dpfast.partitions._labels import by_size

THINNED_LABELS = 2**18  # thin to about this many labels, but within the next two numbers of draws
MIN_THINNED, MAX_THINNED = 12, 400
SKETCH_ROWS, SKETCH_DRAWS = 1000, 64
EFFORT = 4_000_000  # of exploring, however small the input
WORK_PER_DESCENT = 100_000  # stands for the Python around it
THOROUGH_ROWS = 30_000  # up to here, a sweep of every row confirms that none can move
MAX_ROUNDS = 200  # of one descent
SPARE_SLOTS = 32  # at most, for rows that are alone and may start clusters
FEW_ROWS = 100  # below which every descent runs until no row moves
NEGLIGIBLE_SHARE = 1 / 200  # of more rows than that: when no more move, a descent that only explores has ended
RESTLESS_SHARE = 1 / 4  # of the rows: when more move in a sweep, even such a descent sweeps them all again
NEAR_MARGIN, FAR_MARGIN = 0.25, 1.0  # sweeps of the rows this close to moving cost little, and find most moves
LUMPED_PAIRS = 1.2  # times a draw's pairs of rows together: an estimate with more has joined some of its clusters
LARGE_PAIRS = 1 / 50  # of all pairs, as in 50 equal clusters: with fewer, single moves undo a wrong join
DOUBTFUL_MERGE = 0.62  # a threshold above the 0.5 that breaks even, so that only merges beyond doubt are made
SWEEPS_OF_EXPLORING = 20  # the effort, in passes over all the labels, where the draws are too few to thin
SKETCH_WORK_A_DRAW, MOST_PAID_DRAWS = 8000, 1000  # a sketch is searched for longer where a full sweep is dear


def minimise(histories: np.ndarray, n_clusters: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return labels of low cost, given (n, draws) codes and the integer steps f(c + 1) - f(c) of the loss."""
    n, n_draws = histories.shape
    full = Search(histories, n_clusters, step)
    n_thinned = int(np.clip(THINNED_LABELS // n, MIN_THINNED, MAX_THINNED))
    if n_draws < 2 * n_thinned:
        full.start()
        full.explore(EFFORT + SWEEPS_OF_EXPLORING * histories.size)
        if full.lumps():
            regroup(full, full)
    else:
        thinned = full.subset(np.s_[:], n_thinned)
        thinned.start()
        thinned.explore(EFFORT + histories.size // 2)
        candidates = [thinned.best]
        if thinned.lumps():
            regroup(full, thinned)
            candidates += [thinned.best, np.zeros_like(thinned.best)]
        # A few draws cannot settle a close call. Left split, it is settled on all of them by a cheap merge.
        finer = thinned.finer()
        if count_clusters(finer) > count_clusters(thinned.best):
            candidates.append(finer)
        full.descend(min(map(full.merged, distinct(candidates)), key=Descent.cost), settle=True)
        full.explore(EFFORT // 3)
    if not full.settled:
        full.descend(full.tabulate(full.best), settle=True)
    return by_size(full.best)


class Search:
    """The best partition found so far for one set of draws."""

    def __init__(self, histories: np.ndarray, n_clusters: np.ndarray, step: np.ndarray) -> None:
        self.histories, self.n_clusters, self.step = histories, n_clusters, step
        self.rng = np.random.default_rng(0)
        self.blocks = Blocks(histories, n_clusters, step)
        self.best, self.cost = np.arange(len(histories)), 0  # every row alone
        self.settled = False
        self.work = 0

    def spread(self, total: int, count: int) -> np.ndarray:
        """Return one index from each of `count` equal stretches: a fixed stride could keep step with the input."""
        edges = np.arange(count + 1) * total // count
        return self.rng.integers(edges[:-1], edges[1:])

    def subset(self, rows: np.ndarray | slice, n_draws: int) -> "Search":
        """Return a new search on these rows and at most `n_draws` of the draws."""
        chosen = self.spread(len(self.n_clusters), min(n_draws, len(self.n_clusters)))
        histories = self.histories[rows].take(chosen, axis=1)
        return Search(histories, self.n_clusters[chosen], self.step[: len(histories) + 1])

    def tabulate(self, labels: np.ndarray) -> Descent:
        """Give each cluster of two or more rows a slot, with some to spare for rows alone."""
        sizes = np.bincount(labels)
        n_slots, n_alone = int(np.count_nonzero(sizes > 1)), int(np.count_nonzero(sizes == 1))
        slots = np.where(sizes > 1, np.cumsum(sizes > 1) - 1, -1)
        return Descent(self.blocks, slots[labels], n_slots + 1 + min(n_alone, SPARE_SLOTS))

    def merged(self, labels: np.ndarray) -> Descent:
        """Tabulate a partition and make every merge that lowers its cost."""
        descent = self.tabulate(labels)
        merge_all(descent)
        return descent

    def descend(self, descent: Descent, settle: bool = False) -> None:
        """Improve a partition, closely if asked to `settle` it, and keep it if it is the best."""
        n = len(self.best)
        negligible = 0 if settle or n < FEW_ROWS else int(NEGLIGIBLE_SHARE * n)
        thorough = negligible == 0 and n <= THOROUGH_ROWS
        for _ in range(MAX_ROUNDS):
            moved = descent.sweep()
            merged = merge_all(descent)
            for _ in range(MAX_ROUNDS if moved > negligible else 0):
                if descent.sweep(within=NEAR_MARGIN) <= negligible and descent.sweep(within=FAR_MARGIN) <= negligible:
                    break
            merged |= merge_all(descent)
            rows_rest = moved == 0 if thorough else moved <= RESTLESS_SHARE * n
            if rows_rest and not (merged and negligible == 0):
                break
        self.work += descent.work + WORK_PER_DESCENT
        cost = descent.cost()
        if cost < self.cost or (settle and cost == self.cost):
            self.best, self.cost, self.settled = labels_of(descent), cost, negligible == 0

    def start(self) -> None:
        """Descend from a single cluster, and from a draw."""
        self.descend(self.tabulate(np.zeros_like(self.best)))
        self.descend(self.tabulate(self.typical()))

    def typical(self) -> np.ndarray:
        """Return a draw with the median number of clusters."""
        return self.histories[:, np.argsort(self.n_clusters, kind="stable")[len(self.n_clusters) // 2]]

    def lumps(self) -> bool:
        """Return whether the best partition has large clusters that each take in several of a draw's."""
        pairs, pairs_in_draw = (int(np.sum(np.bincount(labels) ** 2)) for labels in (self.best, self.typical()))
        return pairs > max(LUMPED_PAIRS * pairs_in_draw, LARGE_PAIRS * len(self.best) ** 2)

    def explore(self, budget: int) -> None:
        """Descend from one proposal after another, until the work so far passes `budget`."""
        proposals = [self.split, self.graft, self.restart, self.graft, self.dissolve]
        turn = 0
        while self.work < budget:
            self.descend(self.tabulate(proposals[turn % len(proposals)](self.best)))
            turn += 1

    def finer(self) -> np.ndarray:
        """Return the best partition, split wherever a draw suggests and these draws leave room for doubt."""
        descent = self.tabulate(self.split(self.best))
        descent.sweep()
        merge_all(descent, threshold=DOUBTFUL_MERGE)
        return labels_of(descent)

    def restart(self, labels: np.ndarray) -> np.ndarray:
        """Return a random draw."""
        return self.histories[:, self.rng.integers(len(self.n_clusters))].astype(np.intp)

    def split(self, labels: np.ndarray) -> np.ndarray:
        """Cut every cluster in two as some draw does, and group the rows that are alone as another does."""
        descent = self.tabulate(labels)
        draws, codes = descent.choose_cuts(1 - self.rng.random(len(self.n_clusters)))
        self.work += descent.work
        slots = descent.slots
        cut = self.histories[np.arange(len(slots)), draws[slots]] == codes[slots]
        return np.where(slots < 0, 2 * len(codes) + self.restart(labels), 2 * slots + cut)

    def graft(self, labels: np.ndarray) -> np.ndarray:
        """Copy in one cluster of a draw, which may cut across several."""
        draw = self.restart(labels)
        return np.where(draw == self.rng.integers(draw.max() + 1), labels.max() + 1, labels)

    def dissolve(self, labels: np.ndarray) -> np.ndarray:
        """Leave the rows of one cluster alone, to find their places afresh."""
        chosen = labels == self.rng.choice(np.flatnonzero(np.bincount(labels)))
        return np.where(chosen, labels.max() + np.cumsum(chosen), labels)


def regroup(full: Search, search: Search) -> None:
    """Try other groupings of the large clusters on a sketch of a few rows, where descents are cheap."""
    n = len(search.best)
    if n < 2 * SKETCH_ROWS:
        return
    rows = full.spread(n, SKETCH_ROWS)
    sketch = full.subset(rows, SKETCH_DRAWS)
    sketch.descend(sketch.tabulate(search.best[rows]), settle=True)
    known = sketch.cost
    sketch.explore(EFFORT + SKETCH_WORK_A_DRAW * min(len(full.n_clusters), MOST_PAID_DRAWS))
    if sketch.cost < known:
        labels = np.arange(n) + sketch.best.max() + 1  # the other rows start alone
        labels[rows] = sketch.best
        search.descend(search.tabulate(labels))


def merge_all(descent: Descent, threshold: float = 0.5) -> bool:
    """Merge clusters until no pair qualifies; return whether any did."""
    merged = False
    while descent.merge(threshold):
        merged = True
    return merged


def distinct(candidates: list[np.ndarray]) -> list[np.ndarray]:
    """Return the partitions without repeats."""
    return list({labels.tobytes(): labels for labels in map(by_size, candidates)}.values())


def count_clusters(labels: np.ndarray) -> int:
    """Return the number of clusters of two or more rows."""
    return int(np.count_nonzero(np.bincount(labels) > 1))


def labels_of(descent: Descent) -> np.ndarray:
    """Return a descent's partition, with a label of its own for each row in no slot."""
    slots = descent.slots
    return np.where(slots < 0, slots.max() + np.cumsum(slots < 0), slots)
