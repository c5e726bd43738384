"""Every input gives finite results or a clear error. For a longer sweep, set DPFAST_SEEDS=START:STOP."""

import os
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import Problem
from scipy import sparse

import dpfast

SEEDS = range(*map(int, os.environ.get("DPFAST_SEEDS", "0:50").split(":")))
pytestmark = [pytest.mark.parametrize("wild", [False, True], ids=["defaults", "wild"])]


@contextmanager
def works_or_refuses():
    """Allow advice, and errors that dpfast raises itself, but none that leak from NumPy or SciPy."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        try:
            yield
        except (ValueError, TypeError) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if not (Path(frame.filename).is_relative_to(Path(dpfast.__file__).parent) and "raise " in frame.line):
                raise


def numbers(values):
    values = values.select_dtypes("number") if isinstance(values, pd.DataFrame) else values
    return np.asarray(values.data if sparse.issparse(values) else values, float)


def assert_finite(**results):
    for name, values in results.items():
        assert np.isfinite(numbers(values)).all(), name


def assert_drawn(rows, problem):
    """A prior with a tiny `dof` puts real mass beyond the largest double."""
    assert not np.isnan(numbers(rows)).any()
    assert problem.wild or np.isfinite(numbers(rows)).all()


def assert_numbers(**intervals):
    """Moments may be infinite."""
    for name, interval in intervals.items():
        assert not np.isnan(interval.mean).any(), name
        assert np.all(interval.lower <= interval.upper), name


def check_answers(result, problem):
    data, clustering = problem.data, result.clustering()
    assert clustering.sizes.sum() == len(clustering.labels) == problem.n
    assert_finite(log_density=result.log_density(data), expected_loss=clustering.expected_loss)
    assert_finite(**result.hyperparameters)
    np.testing.assert_allclose(clustering.probabilities.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(result.predict_proba(data).sum(axis=1), 1, rtol=1e-5)
    assert result.predict(data).max() < len(clustering.sizes)
    with works_or_refuses():
        assert_numbers(**clustering.parameters)
    with works_or_refuses():
        assert_numbers(density=result.density(data, level=0.5))
    with works_or_refuses():
        assert_numbers(response=result.predict_response(data))
    with works_or_refuses():
        assert_drawn(result.sample_predictive(20, rng=0), problem)


@pytest.mark.parametrize("seed", SEEDS)
def test_sample(seed, wild):
    with works_or_refuses():
        p = Problem(seed, wild)
        print(p)
        options = {
            "draws": p.pick(1, 2, 12),
            "chains": p.pick(1, 2),
            "warmup": p.pick(0, 3, 12),
            "keep": p.pick(None, 2),
        }
        posterior = dpfast.sample(p.data, p.family, p.process, moves=p.moves, init=p.init, rng=seed, **options)
        try:
            assert_finite(log_joint=posterior.log_joint, entropy=posterior.entropy)
            assert 1 <= posterior.n_clusters.min() <= posterior.n_clusters.max() <= p.n
            assert np.all(np.diag(posterior.similarity()) == 1)
            assert posterior.credible_ball().radius >= 0
            assert str(posterior.summary()) and str(posterior.diagnostics())
            check_answers(posterior, p)
            with works_or_refuses():
                assert_finite(imputed=posterior.impute().data)
            with works_or_refuses():
                assert_finite(loo=posterior.loo().pointwise)
            assert_finite(extended=posterior.extend(2).log_joint)
        except (ValueError, TypeError) as error:
            raise AssertionError("a fit that was accepted must answer") from error


@pytest.mark.parametrize("seed", SEEDS)
def test_chain(seed, wild):
    with works_or_refuses():
        p = Problem(seed + 10**6, wild)
        print(p)
        chain = dpfast.Chain(p.data, p.family, p.process, moves=p.moves, init=p.init, rng=seed)
        chain.warm_up(p.pick(0, 5))
        assert_finite(log_joint=chain.step(3).log_joint)
        for _ in range(2):
            with works_or_refuses():
                chain.set_data(p.fresh_data())
            assert_finite(log_joint=chain.step(3).log_joint)
            for name, values in chain.draw_parameters().items():
                assert len(values) == chain.labels.max() + 1 and not np.isnan(values).any(), name


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_variational(seed, wild):
    with works_or_refuses():
        p = Problem(seed + 2 * 10**6, wild)
        print(p)
        result = dpfast.variational(p.data, p.family, p.process, init=p.init, max_passes=15, rng=seed)
        assert_finite(bound=result.bound)
        check_answers(result, p)


@pytest.mark.parametrize("seed", SEEDS)
def test_random(seed, wild):
    with works_or_refuses():
        p = Problem(seed + 3 * 10**6, wild)
        print(p)
        process, random = p.process or dpfast.DirichletProcess(), dpfast.random
        labels = random.partition(p.n, process, rng=seed)
        assert labels.shape == (p.n,) and labels[0] == 0
        with works_or_refuses():
            assert -np.inf < random.log_probability(labels, process) < 1e-6
        with works_or_refuses():
            pmf = random.n_clusters_pmf(p.n, process)
            assert pmf.sum() == pytest.approx(1, abs=1e-5)
            assert 1 - 1e-5 <= random.expected_clusters(p.n, process) <= p.n * (1 + 1e-5)
        with works_or_refuses():
            sticks = random.stick_breaking(process, max_sticks=1000, rng=seed)
            assert sticks.weights.sum() + sticks.remainder == pytest.approx(1)
        assert random.dirichlet([p.positive() for _ in range(p.d)], rng=seed).sum() == pytest.approx(1)
        assert_drawn(random.mixture(p.n, p.family, process, like=p.data, rng=seed).data, p)


def test_the_problems_are_not_all_refused(wild):
    accepted = 0
    for seed in range(100):
        with works_or_refuses():
            p = Problem(seed, wild)
            accepted += bool(dpfast.Chain(p.data, p.family, p.process, moves=p.moves, init=p.init))
    assert accepted > (50 if wild else 80)
