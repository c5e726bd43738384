"""The search for the partition of least expected loss.

Greedy descents (rows move, clusters merge) start from draws, and from changes to the best partition so
far that draws suggest. Most run on a thinned set of draws; all the draws have the last word. Effort is
counted in table entries, never in seconds, so one input gives one result.
"""

import numpy as np

from dpfast._core.contingency import Blocks
from dpfast._core.descent import Descent
from dpfast._labels import by_size

THINNED_LABELS = 2**18  # thin to about this many labels, but within the next two numbers of draws
MIN_THINNED, MAX_THINNED = 12, 128
WORK_PER_DESCENT = 100_000  # stands for the Python around it
MAX_ROUNDS = 200  # of one descent


def minimise(histories: np.ndarray, n_clusters: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return labels of low cost, given (n, draws) codes and the integer steps f(c + 1) - f(c) of the loss."""
    n, n_draws = histories.shape
    rng = np.random.default_rng(0)
    full = Search(histories, n_clusters, step, rng)
    n_thinned = int(np.clip(THINNED_LABELS // n, MIN_THINNED, MAX_THINNED))
    if n_draws < 2 * n_thinned:
        full.start()
    else:
        edges = np.arange(n_thinned + 1) * n_draws // n_thinned
        chosen = rng.integers(edges[:-1], edges[1:])  # a fixed stride could fall in step with interleaved chains
        thinned = Search(histories.take(chosen, axis=1), n_clusters[chosen], step, rng)
        thinned.start()
        thinned.explore(4_000_000 + histories.size)
        # A few draws cannot settle a close call. Left split, it is settled on all of them by a cheap merge.
        finalists = [full.tabulate(labels) for labels in (thinned.best, thinned.finer())]
        for finalist in finalists:
            while finalist.merge():
                pass
        full.descend(min(finalists, key=Descent.cost), settle=True)
    full.explore(8_000_000 + 4 * histories.size)
    if not full.settled:
        full.descend(full.tabulate(full.best), settle=True)
    return by_size(full.best)


class Search:
    """The best partition found so far for one set of draws."""

    def __init__(self, histories: np.ndarray, n_clusters: np.ndarray, step: np.ndarray, rng: np.random.Generator):
        self.histories, self.n_clusters, self.rng = histories, n_clusters, rng
        self.blocks = Blocks(histories, n_clusters, step)
        self.best, self.cost = np.arange(len(histories)), 0  # every row alone
        self.settled = False
        self.work = 0

    def tabulate(self, labels: np.ndarray) -> Descent:
        """Give each cluster of two or more rows a slot, with some to spare for rows alone."""
        sizes = np.bincount(labels)
        n_slots = np.count_nonzero(sizes > 1)
        slots = np.where(sizes > 1, np.cumsum(sizes > 1) - 1, -1)
        return Descent(self.blocks, slots[labels], n_slots + 1 + min(np.count_nonzero(sizes == 1), 32))

    def descend(self, descent: Descent, settle: bool = False) -> None:
        """Improve a partition (with `settle`, until no row or pair of clusters can) and keep it if it is the best."""
        negligible = 0 if settle else len(self.best) // 100
        for _ in range(MAX_ROUNDS):
            changes = descent.sweep()
            while descent.merge():
                changes = len(self.best)
            if changes <= negligible:
                break
            for _ in range(MAX_ROUNDS):
                if descent.sweep(only_doubtful=True) <= negligible // 4:
                    break
        self.work += descent.work + WORK_PER_DESCENT
        cost = descent.cost()
        if cost < self.cost or (settle and cost == self.cost):
            self.best, self.cost, self.settled = labels_of(descent), cost, negligible == 0

    def start(self) -> None:
        """Descend from a single cluster, and from a draw with the median number of clusters."""
        typical = np.argsort(self.n_clusters, kind="stable")[len(self.n_clusters) // 2]
        self.descend(self.tabulate(np.zeros_like(self.best)))
        self.descend(self.tabulate(self.histories[:, typical]))

    def explore(self, budget: int) -> None:
        """Descend from one proposal after another, until the work so far passes `budget`."""
        proposals = [self.split, self.graft, self.restart, self.graft, self.dissolve]
        turn = 0
        while self.work < budget:
            self.descend(self.tabulate(proposals[turn % len(proposals)](self.best)))
            turn += 1

    def finer(self) -> np.ndarray:
        """Return the best partition with every split that a fair share of these draws support."""
        descent = self.tabulate(self.split(self.best))
        descent.sweep()
        while descent.merge(threshold=0.75):
            pass
        return labels_of(descent)

    def restart(self, labels: np.ndarray) -> np.ndarray:
        """Return a random draw."""
        return self.histories[:, self.rng.integers(len(self.n_clusters))].astype(np.intp)

    def split(self, labels: np.ndarray) -> np.ndarray:
        """Cut from every cluster its second largest piece in a draw, and group the rows alone as that draw does."""
        draw = self.restart(labels)
        alone = np.bincount(labels)[labels] == 1
        pieces = by_size(np.where(alone, -1, labels) * len(labels) + draw)
        parent = np.empty(pieces.max() + 1, np.intp)
        parent[pieces] = labels
        order = np.argsort(parent, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(parent[order], parent[order])
        return np.where(alone | (rank[pieces] == 1), labels.max() + 1 + pieces, labels)

    def graft(self, labels: np.ndarray) -> np.ndarray:
        """Copy in one cluster of a draw, which may cut across several."""
        draw = self.restart(labels)
        return np.where(draw == self.rng.integers(draw.max() + 1), labels.max() + 1, labels)

    def dissolve(self, labels: np.ndarray) -> np.ndarray:
        """Leave the rows of one cluster alone, to find their places afresh."""
        chosen = labels == self.rng.choice(np.flatnonzero(np.bincount(labels)))
        return np.where(chosen, labels.max() + np.cumsum(chosen), labels)


def labels_of(descent: Descent) -> np.ndarray:
    """Return a descent's partition, with a label of its own for each row in no slot."""
    slots = descent.slots
    return np.where(slots < 0, slots.max() + np.cumsum(slots < 0), slots)
