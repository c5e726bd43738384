"""Save a run as it goes, and take it up again."""

from __future__ import annotations

import os
import time
from typing import Any

from dpfast._common.notices import warn
from dpfast._io import archive, storage
from dpfast._mcmc.run import Run

LEAST_SECONDS = 2.0  # between saves
TIME_SHARE = 0.05  # the most that saving takes


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, not {path!r}")
        archive.check_writable(path)
        self._path = path
        self._due = 0.0  # at once: warm-up is worth keeping

    def resumed(self, new: Run, draws: int, *, seeded: bool) -> Run | None:
        """Return the saved run, if there is one. It must be a beginning of the run that `new` would become."""
        wanted = _identity(new)  # this also refuses, before any sampling, a model that cannot be saved
        if not os.path.exists(self._path):
            return None
        saved = storage.load(self._path)
        found = _identity(saved)
        way_out = "It is untouched: read it with dpfast.load, or give checkpoint another path"
        for name, value in wanted.items():
            if found.get(name) != value and (seeded or name != "rng"):
                detail = f" ({found.get(name)} there, {value} here)" * (name in ("chains", "thin", "warmup", "keep"))
                raise ValueError(f"the checkpoint {self._path} differs from this call in its {name}{detail}. {way_out}")
        if saved.n_draws > draws:
            raise ValueError(f"the checkpoint {self._path} has {saved.n_draws:,} draws, over draws={draws}. {way_out}")
        return saved

    def save(self, run: Run, last: bool) -> None:
        """Save if it is time. A full disk must not cost the user the draws that are in memory."""
        start = time.perf_counter()
        if last or start >= self._due:
            try:
                storage.save(run, self._path)
            except OSError as error:
                warn(f"the checkpoint was not saved: {error}")
            self._due = start + max(LEAST_SECONDS, (time.perf_counter() - start) / TIME_SHARE)


def _identity(run: Run) -> dict[str, Any]:
    """Return all that decides a run's draws, by the name of the argument."""
    problem = run.problem
    parts = {
        "data": (problem.schema.names, problem.rows),
        "family": problem.model,
        "process": problem.process,
        "moves": run.chains[0]._moves,
    }
    return {name: archive.digest(part) for name, part in parts.items()} | {"thin": run.thin} | run.settings
