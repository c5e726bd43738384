from collections.abc import Callable, Sequence

import numpy as np

from dpfast._core.state import Move, State

class Call(Move):
    def __init__(self, function: Callable[[State], None]) -> None: ...

class Rebuild(Move): ...
class ProcessUpdate(Move): ...

class Schedule:
    clock: int
    def __init__(self, moves: Sequence[Move], periods: Sequence[int], rounds: int = 1, clock: int = 0) -> None: ...
    def run(
        self, state: State, trace: np.ndarray, thin: int, hypers: np.ndarray, observer: Move | None = None
    ) -> tuple[int, int]: ...
