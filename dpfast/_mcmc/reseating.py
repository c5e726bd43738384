"""The step that frees rows from latent values which would pin them to their clusters."""

from __future__ import annotations

import numpy as np

from dpfast._core.reseat import Reseat
from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.steps import FULL_PACE, Pace, Step
from dpfast.families._base import map_rows
from dpfast.families._dispersed import RESEATING_PROPOSALS, PinningModel
from dpfast.families._settings import parts


def reseating_steps(problem: Problem, state: State, pace: Pace = FULL_PACE, *, effort: float = 1) -> list[Step]:
    """Return the step if the model asks for it. It runs as often as the latent values are redrawn, times `effort`."""
    if not any(isinstance(part, PinningModel) and part.pins_rows for part in parts(problem.model)):
        return []
    scratch = problem.model.kernel(problem.rows, map_rows(np.array, state.latent))
    return [Step(Reseat(scratch, effort * RESEATING_PROPOSALS / pace.redraw_spacing), pace.redraw_period)]
