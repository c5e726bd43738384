"""Save a run as it goes, and take it up again if the same call is made."""

from __future__ import annotations

import os
import time
from typing import Any

from dpfast._common.notices import warn
from dpfast._io import files, storage
from dpfast._io.same_call import first_difference, stated
from dpfast._mcmc.run import Run

LEAST_SECONDS = 2.0  # between saves
TIME_SHARE = 0.05  # the most that saving takes

_WAY_OUT = "It is untouched: read it with dpfast.load, or give checkpoint another path"


class Checkpoint:
    """The file at `path`, for a call of `sample` with this `data`, `family` and `process`."""

    def __init__(self, path: str | os.PathLike[str], data: Any, family: Any, process: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, not {path!r}")
        self._path = files.resolved(path)
        self._data, self._arguments = data, {"family": family, "process": process}
        self._due = 0.0  # at once: warm-up is worth keeping

    def resumed(self, new: Run, draws: int, *, seeded: bool) -> Run | None:
        """Return the saved run, if there is one. It must be a beginning of the run that `new` would become.

        Whatever would stop the run from being saved is raised here, before any sampling.
        """
        storage.check_savable(new)
        new.settings["stated"] = stated(self._arguments)
        if not self._path.exists():
            files.check_writable(self._path)
            return None
        saved = storage.load(self._path)
        if difference := first_difference(saved, new, self._data, seeded=seeded):
            raise ValueError(f"the checkpoint {self._path} differs from this call in its {difference}. {_WAY_OUT}")
        if saved.n_draws > draws:
            raise ValueError(f"the checkpoint {self._path} has {saved.n_draws:,} draws, over draws={draws}. {_WAY_OUT}")
        if saved.n_draws < draws:
            files.check_writable(self._path)
        saved.settings["stated"] = new.settings["stated"]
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
