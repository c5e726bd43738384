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


def minimise(histories: np.ndarray, n_clusters: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return labels of low cost, given (n, draws) codes and the integer steps f(c + 1) - f(c) of the loss."""
    n, n_draws = histories.shape
    full = Search(histories, n_clusters, step)
    n_thinned = int(np.clip(THINNED_LABELS // n, MIN_THINNED, MAX_THINNED))
    if n_draws < 2 * n_thinned:
        full.start()
        full.explore(EFFORT + 20 * histories.size)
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
        return Descent(self.blocks, slots[labels], n_slots + 1 + min(n_alone, 32))

    def merged(self, labels: np.ndarray) -> Descent:
        """Tabulate a partition and make every merge that lowers its cost."""
        descent = self.tabulate(labels)
        merge_all(descent)
        return descent

    def descend(self, descent: Descent, settle: bool = False) -> None:
        """Improve a partition, closely if asked to `settle` it, and keep it if it is the best."""
        n = len(self.best)
        negligible = 0 if settle or n < 100 else n // 200
        thorough = negligible == 0 and n <= THOROUGH_ROWS
        for _ in range(MAX_ROUNDS):
            moved = descent.sweep()
            merged = merge_all(descent)
            for _ in range(MAX_ROUNDS if moved > negligible else 0):
                if descent.sweep(within=0.25) <= negligible and descent.sweep(within=1.0) <= negligible:
                    break
            merged |= merge_all(descent)
            if moved <= (0 if thorough else n // 4) and not (merged and negligible == 0):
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
        return pairs > max(1.2 * pairs_in_draw, len(self.best) ** 2 / 50)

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
        merge_all(descent, threshold=0.62)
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
    sketch.explore(EFFORT + 8000 * min(len(full.n_clusters), 1000))  # longer where a sweep of all draws is dear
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
