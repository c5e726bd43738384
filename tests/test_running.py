import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from runs import assert_same, awkward, quick, two_groups

import dpfast
from dpfast._mcmc.record import Record

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and a safe fork")
pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")

ENDLESS = """
import signal, threading, numpy as np, dpfast
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.7, print, ["running"], dict(flush=True)).start()
try:
    print(dpfast.sample(np.random.default_rng(0).normal(size=(300, 2)), {}, rng=0).entropy.shape[1])
except KeyboardInterrupt:
    print("no result")
"""


def interrupted(options):
    """Send a real SIGINT to a run that would take hours, and return what it wrote."""
    command = [sys.executable, "-c", ENDLESS.format(options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            return child.communicate(timeout=30)
        finally:
            child.kill()


@posix
def test_ctrl_c_returns_the_draws_so_far():
    out, errors = interrupted("draws=10**6, thin=20, warmup=0")
    assert f"interrupted: returning the {int(out):,} of 1,000,000 draws" in errors


@posix
@pytest.mark.parametrize("options", ["warmup=10**8", "warmup=0, thin=10**9"])
def test_ctrl_c_before_the_first_draw_stops_the_chains(options):
    out, errors = interrupted(options)
    assert out == "no result\n"
    assert "interrupted before the first draw" in errors


def test_the_progress_bar_shows_warm_up_and_draws(capsys):
    quick(two_groups(), progress=True)
    shown = capsys.readouterr().err
    assert "warm-up" in shown and "19/19" in shown
    quick(two_groups())
    assert capsys.readouterr() == ("", "")


@pytest.fixture(scope="module")
def expected():
    return quick(awkward(200), chains=3, keep=8, threads=1)


def test_chains_differ_and_threads_change_nothing(expected):
    assert len(set(expected.log_joint[:, -1])) == 3
    before = threading.active_count()
    assert_same(quick(awkward(200), chains=3, keep=8, threads=7), expected)
    assert threading.active_count() <= before


@pytest.mark.parametrize(
    "make", [ThreadPoolExecutor, lambda workers: ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))]
)
def test_an_executor_changes_nothing(make, expected):
    with make(2) as executor:
        posterior = quick(awkward(200), chains=3, keep=8, draws=10, executor=executor).extend(9, executor=executor)
    assert_same(posterior, expected)
    assert len({id(chain.problem) for chain in posterior._run.chains}) == 1


def test_dask_changes_nothing(expected):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    local["scheduler_kwargs"]["dashboard"] = False
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        cluster.get_client() as client,
    ):
        assert_same(quick(awkward(200), chains=3, keep=8, executor=client.get_executor()), expected)
        with pytest.raises(TypeError, match="get_executor"):
            quick(two_groups(), executor=client)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sampling_works_after_a_fork(expected):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert_same(pool.submit(quick, awkward(200), chains=3, keep=8).result(60), expected)


def test_two_threads_take_turns_on_one_chain():
    shared, alone = (dpfast.Chain(two_groups(), rng=0) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:
        traces = list(pool.map(lambda _: shared.step(5).log_joint, range(40)))
    assert sorted(np.concatenate(traces)) == sorted(alone.step(200).log_joint)


def test_a_record_holds_what_the_chain_held():
    # So large a concentration makes the labels outgrow a byte after the batch has begun.
    model = two_groups(300), None, dpfast.DirichletProcess(1e4)
    recorded, stepped = (dpfast.Chain(*model, moves=[dpfast.moves.Gibbs()], init="one", rng=0) for _ in range(2))
    record = Record(max_partitions=8, max_snapshots=4)
    record.fill(recorded.sampler, 3, 12, thin=1)
    assert (list(record.partitions), list(record.snapshots)) == ([4, 6, 8, 10, 12, 14], [4, 8, 12])
    assert record.trace.n_clusters.max() > 128
    for draw in range(3, 15):
        stepped.step()
        if draw in record.partitions:
            np.testing.assert_array_equal(record.partitions[draw], stepped.labels)
        if draw in record.snapshots:
            np.testing.assert_equal(
                record.snapshots[draw], (np.bincount(stepped.labels), stepped.sampler.state.statistics())
            )


def test_keep_thins_the_partitions_and_nothing_else():
    every, few = (quick(two_groups(), draws=100, keep=keep) for keep in (None, 10))
    np.testing.assert_array_equal(few.partitions, every.partitions[:, ::16])
    np.testing.assert_array_equal(few.log_joint, every.log_joint)


@pytest.fixture
def traced():
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


def test_keep_bounds_memory(traced):
    data = two_groups(4000)
    quick(data, draws=2000, chains=1, keep=10)
    assert traced()[1] < 2000 * len(data) / 4


def test_stepping_leaks_nothing(traced):
    data = two_groups(4)
    chain = dpfast.Chain(data, None, dpfast.DirichletProcess(1.0), moves=[dpfast.moves.Gibbs()], rng=0)
    held = []
    for _ in range(2):
        for _ in range(1000):
            chain.step(), chain.set_data(data), chain.draw_parameters()
        gc.collect()  # also empties the interpreter's free lists
        held.append(traced()[0])
    assert held[1] - held[0] < 8000


@pytest.mark.parametrize(
    "options", [{"draws": 10**12}, {"draws": 10**9, "chains": 1000}, {"draws": 10**7, "keep": 10**7}]
)
def test_a_request_too_large_for_memory_is_refused_before_warm_up(options):
    with pytest.raises(ValueError, match="draws"):
        quick(np.arange(10.0**6), warmup=10**8, **options)
