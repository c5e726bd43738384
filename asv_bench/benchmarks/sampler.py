"""The Gaussian sampler: its sweeps, its warm-up and the whole call."""

import dpfast

from .workloads import WORKLOADS, same_model, simulate, start_chain


class Iterations:
    """About 200,000 rows' worth of iterations, from the true labels."""

    params = (list(WORKLOADS), ["plain", "default", "parallel"])
    param_names = ("workload", "moves")

    def setup(self, workload: str, moves: str) -> None:
        data, labels = simulate(*WORKLOADS[workload][:4], seed=0)
        self.count = 200_000 // len(data)
        if moves == "parallel":
            self.chain = dpfast.Chain(data, *same_model(data), moves=[dpfast.moves.ParallelGibbs()], init=labels, rng=0)
        else:
            self.chain = start_chain(data, labels, 0, plain=moves == "plain")
            self.chain.warm_up(20)

    def time_step(self, workload: str, moves: str) -> None:
        self.chain.step(self.count)


class Dimensions:
    """A plain sweep should grow smoothly with d, and with the number of clusters."""

    params = ([1, 2, 3, 5, 8, 12, 13, 17, 31, 64, 128], [10, 200])
    param_names = ("d", "clusters")

    def setup(self, d: int, clusters: int) -> None:
        self.chain = start_chain(*simulate(4000, d, clusters, 10.0, seed=0), 0, plain=True)

    def time_sweep(self, d: int, clusters: int) -> None:
        self.chain.step()


SHAPES = {
    "100 x 1": (100, 1, 4, 5.0),
    "10,000 x 10": (10_000, 10, 10, 2.0),
    "100,000 x 2": (100_000, 2, 10, 7.0),
    "100,000 x 32": (100_000, 32, 20, 0.8),
    "1,000,000 x 8": (1_000_000, 8, 20, 3.0),
    "20,000 x 128": (20_000, 128, 10, 1.0),
}


class Answer:
    params = (list(SHAPES),)
    param_names = ("shape",)
    timeout = 300

    def setup(self, shape: str) -> None:
        self.data, _ = simulate(*SHAPES[shape], seed=0)

    def time_warm_up(self, shape: str) -> None:
        dpfast.Chain(self.data, rng=0).warm_up()

    def time_clustering(self, shape: str) -> None:
        dpfast.sample(self.data, chains=1, threads=1, progress=False, rng=0).clustering()

    peakmem_clustering = time_clustering


def timeraw_import() -> str:
    return "import dpfast"
