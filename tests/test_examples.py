"""The examples, each run as a user would: from a copy, in another folder."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from cases.kinds import Enumerable
from enumeration import LIMIT, draw_labels, exact_posterior, worst_score
from matplotlib.figure import Figure
from scipy import special

import dpfast

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")


def python(folder, *arguments):
    paths = [str(Path(dpfast.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    result = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_traffic_finds_three_periods(tmp_path):
    output = python(tmp_path, shutil.copy(EXAMPLES / "traffic.py", tmp_path))
    assert output.count(": 3 periods") == 2
    found = np.array(re.findall(r"(\d+) hours at (\d+) cars", output), float)
    np.testing.assert_allclose(found, [[30, 750], [30, 500], [30, 250]] * 2, rtol=0.03)
    assert (tmp_path / "traffic.png").exists() == bool(find_spec("matplotlib"))


@pytest.fixture(scope="module")
def geometric(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES / "geometric", tmp_path_factory.mktemp("example") / "geometric")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0")  # to save time
        python(folder, "setup.py", "build_ext", "--inplace")
        patch.syspath_prepend(folder)
        return importlib.import_module("geometric")


def test_a_compiled_family_matches_enumeration(geometric):
    x = np.array([0, 0, 1, 3, np.nan, 14, 40])

    def marginal(rows):
        return special.betaln(0.8 + np.isfinite(x[rows]).sum(), 1.5 + np.nansum(x[rows])) - special.betaln(0.8, 1.5)

    case, process = Enumerable("geometric", x, geometric.Geometric(0.8, 1.5), marginal), dpfast.DirichletProcess(1.3)
    chain = dpfast.Chain(x, case.family, process, moves=[dpfast.moves.Gibbs(), dpfast.moves.SplitMerge()], rng=0)
    assert worst_score(draw_labels(chain, 10_000), exact_posterior(case, process)) < LIMIT


FAILURES = np.random.default_rng(0).geometric(np.repeat([0.5, 0.001], [60, 40])) - 1


def test_a_compiled_family_learns_and_answers(geometric, tmp_path):
    family = geometric.Geometric(a=dpfast.priors.Gamma(1, 1, upper=1))
    dpfast.sample(FAILURES, family, draws=100, chains=1, rng=0).save(tmp_path / "fit.npz")
    posterior = dpfast.load(tmp_path / "fit.npz")
    assert 0 < posterior.hyperparameters["a"].min() < posterior.hyperparameters["a"].max() <= 1
    for result in posterior, dpfast.variational(FAILURES, family, rng=0):
        np.testing.assert_allclose(result.clustering().parameters["probability"].mean[:2], [0.5, 0.001], rtol=0.4)
    assert posterior.sample_predictive(50, rng=0).min() == 0


def test_a_minimal_family_answers_or_refuses_clearly(geometric):
    class Minimal(dpfast.families.CompiledFamily):
        compiled = staticmethod(lambda values, hyper: geometric.geometric_kernel.Minimal(values, [1, 1]))

    data = np.column_stack([FAILURES, FAILURES > 20])
    for x, family in (FAILURES, Minimal()), (data, dpfast.Columns({0: Minimal(), 1: dpfast.Binomial()})):
        posterior = dpfast.sample(x, family, draws=50, chains=1, rng=0)
        assert "Minimal" in str(posterior.summary())
        assert list(posterior.clustering().parameters) == ["weight"]
        with pytest.warns(UserWarning, match="cannot draw"):
            assert (posterior.density(x[:3]).mean > 0).all()
        with pytest.raises(TypeError, match="can draw"):
            posterior.sample_predictive(3)
        with pytest.raises((TypeError, ValueError), match="expect"):
            dpfast.variational(x, family)
        with pytest.raises(ValueError, match="can draw"):
            dpfast.Chain(x, family, moves=[dpfast.moves.ParallelGibbs()])
        with pytest.raises(ValueError, match="can draw"):
            dpfast.random.mixture(5, family, like=x)
        with pytest.raises(TypeError, match="can draw"):
            posterior.impute(x[:2] * np.nan)
        assert list(dpfast.Chain(x, family).draw_parameters()) == ["weight"]
        assert np.mean(posterior.predict(x) == posterior.clustering().labels) > 0.9
        assert posterior.loo().elpd < posterior.log_density(x).sum() < 0
        with pytest.warns(UserWarning, match="cannot draw"):
            assert dpfast.plot.density(posterior, 0, ax=Figure().subplots()).lines
