"""Ctrl-C ends the evidence and the variational fit at once, and leaves no work running."""

import signal
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import dpfast
from dpfast._approximate.stopping import StopSignal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DATA = np.random.default_rng(0).normal(size=(2000, 2))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("infer", [dpfast.log_evidence, dpfast.variational])
def test_the_caller_does_not_wait_for_a_long_step(infer, monkeypatch):
    check, step_ends, cancelled = StopSignal.check, threading.Event(), threading.Event()

    def long_step(self):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        step_ends.wait(60)
        try:
            check(self)
        except CancelledError:
            cancelled.set()
            raise

    monkeypatch.setattr(StopSignal, "check", long_step)
    with pytest.raises(KeyboardInterrupt):
        infer(DATA, threads=1, rng=0)
    assert not cancelled.is_set()
    step_ends.set()
    assert cancelled.wait(60)
