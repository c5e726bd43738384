"""The posterior of a Dask array: answers from the snapshots, lazy where they have an entry for each row."""

from __future__ import annotations

import os
from concurrent.futures import Executor
from typing import Any, NoReturn, Self

import dask

from dpfast._common import checks
from dpfast._distributed.findings import DistributedFindings, lazily, refuse
from dpfast._distributed.run import DistributedRun
from dpfast._io import storage
from dpfast._mcmc.run import Driver
from dpfast._results.posterior import Posterior
from dpfast.partitions import Loss

KIND = "distributed"  # of its saved file


class DistributedPosterior(Posterior):
    """A `Posterior` whose rows and labels stayed on the workers.

    `log_density`, `predict` and `predict_proba` of a Dask array are lazy Dask arrays.
    """

    _findings: DistributedFindings

    def __init__(self, run: DistributedRun) -> None:
        super().__init__(run)  # type: ignore[arg-type]

    def _findings_of(self, run: Any, threads: int) -> DistributedFindings:
        return DistributedFindings(run)

    def log_density(self, x: Any, *, given: Any = None) -> Any:
        if given is not None or not dask.is_dask_collection(x):
            return super().log_density(x, given=given)
        mixtures = self._mixtures
        return lazily(mixtures.log_density, x, mixtures, float)

    def predict(self, x: Any, loss: Loss | None = None, *, k: int | None = None, given: Any = None) -> Any:
        if given is not None or not dask.is_dask_collection(x):
            return super().predict(x, loss, k=k, given=given)
        clustering: Any = self.clustering(loss, k=k)
        return clustering.labels_of(x)

    def predict_proba(self, x: Any, loss: Loss | None = None, *, k: int | None = None, given: Any = None) -> Any:
        if given is not None or not dask.is_dask_collection(x):
            return super().predict_proba(x, loss, k=k, given=given)
        clustering: Any = self.clustering(loss, k=k)
        return clustering.probabilities_of(x)

    def sample_predictive(self, n: int = 1, *, rng: Any = None) -> Any:
        if self.family.given:
            refuse("sample_predictive", "it would resample the covariates", "use predict_response(x)")
        return super().sample_predictive(n, rng=rng)

    def impute(self, x: Any = None, level: float = 0.95) -> Any:
        if x is None or dask.is_dask_collection(x):
            refuse("impute", "it returns all the rows", "pass the incomplete ones as a NumPy array, to impute(x)")
        return super().impute(x, level)

    def extend(
        self, draws: int, *, threads: int | None = None, executor: Executor | None = None, progress: bool | None = None
    ) -> Self:
        if executor is not None:
            raise ValueError("executor cannot be used with a Dask array: the chains run on the client that holds it")
        _ = self._findings.run.blocks  # which refuses if the rows are gone, before what was found from them is dropped
        return super().extend(draws, threads=threads, progress=progress)

    def _advance(self, run: Any, draws: int, threads: int | None, driver: Driver) -> bool:
        return run.advance(draws, threads, driver.progress)

    @property
    def partitions(self) -> NoReturn:
        refuse("partitions", advice="use clustering().labels, or clustering().probabilities")

    def similarity(self, rows: Any = None) -> NoReturn:
        refuse("similarity")

    def credible_ball(self, level: float = 0.95, loss: Loss = "vi") -> NoReturn:
        refuse("credible_ball")

    def update(self, rows: Any, **options: Any) -> NoReturn:
        refuse("update", advice="sample the old and the new rows together, with family=posterior.family")

    def loo(self) -> NoReturn:
        refuse("loo", advice="use log_density on rows that were held out")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the draws, the groups and the components, but no rows, to one .npz file for `dpfast.load`."""
        findings = self._findings
        if findings.run.held is not None and findings.run.held.client.status == "running":
            findings.find_all()
        storage.write(path, KIND, _tree(findings))

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        problem = storage.checked_problem(tree["problem"])
        kernel = problem.model.kernel(problem.rows)
        records = [storage.checked_record(one, problem.n_rows, kernel, has_partitions=False) for one in tree["records"]]
        storage.require(len({(record.n_draws, record.max_snapshots) for record in records}) == 1, "draws")
        storage.require(records[0].n_draws and len(records) == len(tree["seeds"]), "chains")
        warmup, thin = checks.integer(tree["warmup"], "warmup"), checks.integer(tree["thin"], "thin", 1)
        posterior = cls(DistributedRun(problem, None, tree["seeds"], [], 0.0, warmup, thin, records=records))
        posterior._findings.restore(tree["found"])
        return posterior

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_tree, (_tree(self._findings),)


def _tree(findings: DistributedFindings) -> dict[str, Any]:
    run = findings.run
    # The file's records state a limit on partitions, although these hold none.
    records = [record.__getstate__() | {"max_partitions": record.max_snapshots} for record in run.records]
    settings = {"seeds": run.chains, "warmup": run.warmup, "thin": run.thin}
    return {"problem": run.problem, **settings, "records": records, "found": findings.found()}
