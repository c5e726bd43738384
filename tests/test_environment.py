"""What dpfast makes of the process that it runs in: its streams, its cores and its memory."""

import io
import sys
from types import SimpleNamespace

import proclimits
import pytest
from runs import quick, two_groups

from dpfast._common import notices, resources

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")


def closed_stream():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize("stream", [None, SimpleNamespace(write=len), closed_stream()], ids=["none", "bare", "closed"])
def test_sampling_takes_any_stderr(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    assert not notices.is_interactive() and quick(two_groups()).n_clusters.shape == (2, 19)


def test_a_terminal_is_interactive(monkeypatch):
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(isatty=lambda: True))
    assert notices.is_interactive()


def test_a_run_too_large_for_its_container_is_refused(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=2**30))
    with pytest.raises(ValueError, match="the limit is 1 GiB"):
        quick(two_groups(), draws=2 * 10**7)


def test_the_cores_follow_a_limit_on_the_process(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib takes the least of this, the affinity and the quota
    assert resources.available_cores() == 1
