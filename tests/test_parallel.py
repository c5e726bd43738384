"""The anchored sweep on its own, on threads, and on data that it must not copy."""

import tracemalloc

import numpy as np
import pytest
from enumeration import LIMIT
from scipy import special
from sklearn.metrics import adjusted_rand_score

import dpfast
from dpfast._core import anchored, mixture
from dpfast.moves import ParallelGibbs, SplitMerge


def overlapping(n, d=2, shift=2.5):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=n)
    return rng.normal(size=(n, d)) + shift * group[:, np.newaxis], group


@pytest.mark.parametrize("value", [-0.7, 1.1, 2.4, 3.9])
def test_a_rows_step_keeps_its_exact_conditional(value):
    """A million copies of one row show errors of a tenth of a percent, which enumeration cannot."""
    x, group = overlapping(300, 1)
    chain, rng, n = dpfast.Chain(x, init=group), np.random.default_rng(1), 10**6
    kernel = chain.family.kernel(np.full((n, 1), value))
    parameters, weights = (
        mixture.draw_parameters(kernel, chain.sampler.state.clusters(), rng),
        np.array([1.0, 2.5, 0.7]),
    )
    scores = mixture.log_scores(chain.family.kernel(np.array([[value]])), parameters, True)[0]
    exact = special.softmax(scores + np.log(weights))
    names = rng.choice(3, n, p=exact).astype(np.intc)
    before = names.copy()
    changes, gains = anchored.sweep(kernel, names, 0, n, np.arange(3), parameters, weights, rng)

    flows = np.bincount(3 * before + names, minlength=9).reshape(3, 3)
    assert flows.trace() < n * (1 - 0.9 * 2 * min(1 - exact.max(), 0.5))
    assert np.all(np.abs(flows - flows.T) <= LIMIT * np.sqrt(flows + flows.T))
    np.testing.assert_array_equal(gains, flows.sum(axis=0) - flows.sum(axis=1))
    np.testing.assert_array_equal(changes[0, :, 0] - changes[1, :, 0], gains)


@pytest.mark.parametrize("moves", [None, [ParallelGibbs(shards=5), SplitMerge()]])
def test_threads_do_not_change_the_draws(moves):
    x, _ = overlapping(90_000)
    chains = [dpfast.Chain(x, moves=moves, threads=threads, rng=0) for threads in (1, 3)]
    for chain in chains:
        chain.warm_up(8)
        assert len(chain.sampler.plan.anchored_sweeps[0].bounds) > 2
    first, second = (chain.step(10) for chain in chains)
    np.testing.assert_array_equal(first.log_joint, second.log_joint)
    np.testing.assert_array_equal(chains[0].labels, chains[1].labels)

    state = chains[1].sampler.state
    statistics, sizes = state.statistics(), state.cluster_sizes()
    state.recount_sizes()
    np.testing.assert_array_equal(sizes, state.cluster_sizes())
    np.testing.assert_allclose(statistics, state.statistics(), atol=1e-7)


def test_the_default_stays_collapsed_where_clusters_are_apart():
    chain = dpfast.Chain(overlapping(90_000, shift=12)[0], rng=0)
    chain.warm_up(8)
    assert not chain.sampler.plan.anchored_sweeps


def test_new_data_reach_every_thread():
    x, group = overlapping(3000, shift=9)
    chain = dpfast.Chain(x, moves=[ParallelGibbs(shards=8)], init=group, threads=3, rng=0)
    chain.step(2)
    chain.set_data(x[:, ::-1] + 9)
    chain.step(3)
    assert adjusted_rand_score(chain.labels, group) > 0.99


def test_a_memory_mapped_float32_array_is_not_copied(tmp_path):
    x, group = overlapping(600_000, d=32, shift=2)
    np.save(tmp_path / "x.npy", x.astype("f4"))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        posterior = dpfast.sample(mapped, chains=1, draws=5, warmup=2, rng=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * mapped.nbytes
    assert adjusted_rand_score(posterior.partitions[0, -1], group) > 0.999


@pytest.mark.parametrize("arguments", [{"shards": 0}, {"shards": 10**6}, {"anchors": 0}, {"anchors": 1.5}])
def test_bad_settings_are_named(arguments):
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        ParallelGibbs(**arguments)
