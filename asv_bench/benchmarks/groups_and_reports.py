"""Groups and the reports built on them, each from a posterior that has worked nothing out yet."""

import tempfile
import warnings
from pathlib import Path

import dpfast

from .answers import SIZES, rows

CALLS = {
    "groups": lambda fit: fit.clustering().labels,
    "two_groups": lambda fit: fit.clustering(k=2).labels,
    "components": lambda fit: fit.components().labels,
    "n_groups": lambda fit: fit.n_groups,
    "to_frame": lambda fit: fit.clustering().to_frame(),
    "summary": lambda fit: str(fit.summary()),
}


class Groups:
    params = (SIZES, ("sample", "variational"), tuple(CALLS))
    param_names = ("workload", "method", "call")
    number, repeat, warmup_time, timeout = 1, 3, 0, 300  # a result keeps its answers, so each gets one call

    def setup_cache(self) -> None:
        for workload in SIZES:
            for method in self.params[1]:
                getattr(dpfast, method)(rows(workload), progress=False, rng=0).save(f"{workload}-{method}.npz")

    def setup(self, workload: str, method: str, call: str) -> None:
        CALLS[call](dpfast.load(f"{SIZES[0]}-{method}.npz"))  # for its imports
        self.fit = dpfast.load(f"{workload}-{method}.npz")

    def time_call(self, workload: str, method: str, call: str) -> None:
        CALLS[call](self.fit)

    def peakmem_call(self, workload: str, method: str, call: str) -> None:
        CALLS[call](self.fit)


class Pictures:
    params = (SIZES, ("tree", "profiles"))
    param_names = ("workload", "plot")
    number, repeat, warmup_time, timeout = 1, 3, 0, 300

    def setup(self, workload: str, plot: str) -> None:
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise NotImplementedError("asv skips a benchmark whose setup raises this") from None
        with warnings.catch_warnings(action="ignore", category=dpfast.ConvergenceWarning):
            self.fit = dpfast.sample(rows(workload), draws=100, chains=1, progress=False, rng=0)
        self.ax = Figure().subplots()

    def time_plot(self, workload: str, plot: str) -> None:
        getattr(dpfast.plot, plot)(self.fit, ax=self.ax)


class VariationalFiles:
    params = SIZES
    param_names = ("workload",)

    def setup(self, workload: str) -> None:
        self.fit = dpfast.variational(rows(workload), progress=False, rng=0)
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "fit.npz")

    def teardown(self, workload: str) -> None:
        self.folder.cleanup()

    def time_save_and_load(self, workload: str) -> None:
        self.fit.save(self.path)
        dpfast.load(self.path)
