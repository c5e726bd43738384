"""The loop over iterations: moves at fixed periods, the process's update, and the traces."""

import numpy as np

cimport cython
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy

from dpfast._core.state cimport Move, State


@cython.final
cdef class Call(Move):
    """A move written in Python."""

    cdef object function

    def __init__(self, function):
        self.function = function

    cdef int run(self, State state) except -1 nogil:
        with gil:
            self.function(state)
        return 0


@cython.final
cdef class Rebuild(Move):
    """Clear the rounding error that adding and removing rows leaves in the statistics."""

    cdef int run(self, State state) except -1 nogil:
        state.recount()
        return 0


@cython.final
cdef class ProcessUpdate(Move):
    cdef int run(self, State state) except -1 nogil:
        with gil:
            state.update_process()
        return 0


@cython.final
cdef class Schedule:
    """An iteration is `rounds` rounds, and a move runs in every round whose number its period divides."""

    cdef tuple moves
    cdef Py_ssize_t[::1] addresses, periods
    cdef long long rounds
    cdef public long long clock  # rounds so far

    def __init__(self, moves, periods, long long rounds=1, long long clock=0):
        self.moves, self.rounds, self.clock = tuple(moves), rounds, clock
        self.addresses = np.array([<Py_ssize_t><PyObject*><Move?>move for move in self.moves], np.intp)
        self.periods = np.maximum(np.full(len(self.moves), periods, np.intp), 1)

    cdef int iterate(self, State state) except -1 nogil:
        cdef Py_ssize_t at
        cdef long long _
        for _ in range(self.rounds):
            self.clock += 1
            for at in range(self.addresses.shape[0]):
                if self.clock % self.periods[at] == 0:
                    (<Move><PyObject*>self.addresses[at]).run(state)
        # Every cache is now a function of the statistics alone, so a saved chain resumes bit for bit.
        state.settle()
        return 0

    def run(self, State state not None, double[:, ::1] trace not None, long long thin, double[:, ::1] hypers not None,
            Move observer=None):
        """Fill each row of `trace` with n_clusters, entropy, alpha, sigma, log_joint and a row of `hypers`.

        A row of `hypers` is written only when the hyperparameters have changed. Returns the numbers of rows
        used in both, which for `trace` falls short if the state was told to stop. `observer` runs after each draw.
        """
        cdef Py_ssize_t draw = 0, used = 0, size = state.family.hyper.shape[0] * sizeof(double)
        cdef long long _
        if trace.shape[1] != 6 or hypers.shape[1] != state.family.hyper.shape[0] or (
                hypers.shape[0] < (trace.shape[0] if state.family.learns else 1)):
            raise ValueError("the traces have the wrong shape")
        with nogil:
            while draw < trace.shape[0]:
                for _ in range(thin):
                    if not state.stopping:
                        self.iterate(state)
                if state.stopping:
                    break
                if not used or (state.family.learns and memcmp(&hypers[used - 1, 0], &state.family.hyper[0], size)):
                    if size:
                        memcpy(&hypers[used, 0], &state.family.hyper[0], size)
                    used += 1
                state.trace(&trace[draw, 0])
                trace[draw, 5] = used - 1
                if observer is not None:
                    observer.run(state)
                draw += 1
        return draw, used
