"""The result of sampling."""

from __future__ import annotations

import os
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dpfast import partitions as _partitions
from dpfast._common import checks
from dpfast._common.text import plural
from dpfast._io import storage
from dpfast._mcmc.run import Driver, Run
from dpfast._results import arviz
from dpfast._results import diagnostics as _diagnostics
from dpfast._results import summary as _summary
from dpfast._results.base import Answers
from dpfast._results.convergence import conclude
from dpfast._results.draws import Draws, SampledClustering
from dpfast._results.hyperparameters import Hyperparameters
from dpfast._results.imputation import Imputation, impute_fitted, impute_new
from dpfast._results.interval import checked_level
from dpfast._results.loo import LeaveOneOut, leave_one_out
from dpfast._results.mixtures import Mixtures
from dpfast.families._base import Model
from dpfast.partitions import CredibleBall, Loss
from dpfast.processes import Process


class Posterior(Answers):
    """Draws from the posterior of a mixture, and the answers that follow from them.

    No answer depends on how the draws number their clusters, and the same call always gives the same result.
    """

    def __init__(self, run: Run, threads: int = 1) -> None:
        self._run = run
        self._draws = Draws(run, threads)
        self._hyperparameters = Hyperparameters(self._draws)
        self._clusterings = {}

    @property
    def family(self) -> Model:
        """The family, with all that was derived from the data."""
        return self._draws.problem.model

    @property
    def process(self) -> Process:
        """The prior on partitions."""
        return self._draws.problem.process

    @property
    def n_clusters(self) -> np.ndarray:
        """The number of occupied clusters, (chains, draws)."""
        return self._draws.trace("n_clusters")

    @property
    def entropy(self) -> np.ndarray:
        """The entropy of the clusters' shares of the rows, in nats, (chains, draws)."""
        return self._draws.trace("entropy")

    @property
    def alpha(self) -> np.ndarray:
        """The process's concentration, (chains, draws)."""
        return self._draws.trace("alpha")

    @property
    def log_joint(self) -> np.ndarray:
        """log p(data, partition) given the hyperparameters, (chains, draws)."""
        return self._draws.trace("log_joint")

    @property
    def hyperparameters(self) -> Hyperparameters:
        """A mapping from the name of all that is learned to its draws, (chains, draws, ...), in the data's units."""
        return self._hyperparameters

    @property
    def partitions(self) -> np.ndarray:
        """The kept partitions, (chains, kept, n), in the narrowest integer type. Labels are arbitrary."""
        return self._draws.partitions

    @property
    def _mixtures(self) -> Mixtures:
        return self._draws.mixtures

    def clustering(self, loss: Loss = "vi") -> SampledClustering:
        """Search for the partition of least expected loss.

        Parameters
        ----------
        loss : {"vi", "binder"}
            See `dpfast.partitions`.

        Returns
        -------
        Clustering
            With `labels`, `sizes`, `probabilities`, `parameters` and `expected_loss`.
        """
        return self._clustering(loss, lambda: SampledClustering(self._draws, loss))

    def similarity(self, rows: ArrayLike | slice | None = None) -> np.ndarray:
        """Return the posterior probability that each pair of `rows` (indices, a mask or a slice) shares a cluster."""
        return _partitions.similarity(self.partitions, rows)

    def credible_ball(self, level: float = 0.95, loss: Loss = "vi") -> CredibleBall:
        """Return the smallest ball about ``clustering(loss)`` that holds a share `level` of the kept partitions."""
        return _partitions.credible_ball(self.clustering(loss).labels, self.partitions, level, loss)

    def impute(self, x: Any = None, level: float = 0.95) -> Imputation:
        """Fill in missing values, and say how uncertain they are.

        Parameters
        ----------
        x : rows like the data's, optional
            New rows. By default, the data themselves.
        level : float

        Returns
        -------
        Imputation
            With `data`, `mean`, `lower`, `upper`, `missing` and `probabilities`.
        """
        level = checked_level(level)
        return impute_fitted(self._draws, level) if x is None else impute_new(self._mixtures, x, level)

    def loo(self) -> LeaveOneOut:
        """Estimate each row's log predictive density given all the others, to compare models without refitting.

        Returns
        -------
        LeaveOneOut
            With `elpd`, `se` and `pointwise`.
        """
        return leave_one_out(self._draws)

    def extend(
        self, draws: int, *, threads: int | None = None, executor: Executor | None = None, progress: bool | None = None
    ) -> Self:
        """Add `draws` to each chain, in place, just as if the run had never stopped, and return this posterior.

        `threads`, `executor` and `progress` are as for `dpfast.sample`.
        """
        driver = Driver(threads, executor, progress)
        try:
            self._run = self._run.copy()  # clusterings made earlier keep their own draws
            wanted = self._run.n_draws + checks.integer(draws, "draws")
            conclude(self._run, wanted, driver.advance(self._run, draws))
        finally:
            Posterior.__init__(self, self._run, driver.threads)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._run,)

    def summary(self) -> _summary.Summary:
        """Return a report to print: the model, the estimated clustering, the number of clusters and convergence."""
        return _summary.summarise(self)

    def diagnostics(self) -> _diagnostics.Diagnostics:
        """Return R-hat and ESS of label-free quantities, the agreement between chains, and acceptance rates."""
        return _diagnostics.diagnose(self)

    def to_arviz(self) -> Any:
        """Return the label-free draws as an `InferenceData` under ArviZ 0.23, or an `xarray.DataTree` under 1.x."""
        return arviz.to_arviz(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run, its data included, to one .npz file at exactly `path`, for `dpfast.load`."""
        storage.save(self._run, path)

    def __repr__(self) -> str:
        chains, draws = self._draws.n_clusters.shape
        return (
            f"<Posterior: {self._draws.problem.n_rows:,} rows; {self.family.description}; "
            f"{plural(chains, 'chain')} of {plural(draws, 'draw')}>"
        )
