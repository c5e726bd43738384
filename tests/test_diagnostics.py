import subprocess
import sys
import warnings

import numpy as np
import pytest
from runs import quick, two_groups

import dpfast
from dpfast._common.text import interval
from dpfast._mcmc.run import Run
from dpfast._results import convergence
from dpfast._results.diagnostics import _scores
from dpfast._results.posterior import Posterior


@pytest.fixture(scope="module")
def healthy():
    x, y = two_groups(100).T
    return quick({"<b>$x$\n": x, "y": y}, draws=200, chains=3, warmup=None)


def stuck(init, draws=19):
    """A chain that cannot leave its start: no single row can gain by moving between such far, tight groups."""
    data = np.repeat([[0, 0], [0, 50], [50, 0], [50, 50]], 100, axis=0) + two_groups(400) % 1
    family, process = dpfast.Gaussian(mean=25, kappa=0.01, dof=4, scale=1.0), dpfast.DirichletProcess(1e-30)
    return quick(data, family, process, moves=[dpfast.moves.Gibbs()], init=init, warmup=0, chains=1, draws=draws)._run


def test_chains_with_different_clusters_and_the_same_sizes_are_caught():
    rows = np.arange(400)
    runs = stuck(rows // 200), stuck(rows // 100 % 2)
    posterior = Posterior(Run([run.chains[0] for run in runs], 1, [run.records[0] for run in runs]))
    with pytest.warns(dpfast.ConvergenceWarning, match="chains 0 and 1 cluster the rows differently.*longer") as caught:
        posterior.extend(20)
    assert caught[0].filename == __file__
    found = posterior.diagnostics()
    np.testing.assert_allclose(found.distances, [[0, 2], [2, 0]], atol=1e-9)
    assert not found.converged and np.isnan(found.rhat["n_clusters"]) and found.rhat["log_joint"] == np.inf
    assert "disagree" in str(found) and "disagree" in str(posterior.summary())


def test_a_chain_that_is_still_drifting_is_caught():
    data = np.random.default_rng(0).normal(size=600)
    family, process = dpfast.Gaussian(mean=0, kappa=1.0, dof=3, scale=1.0), dpfast.DirichletProcess(1.0)
    with pytest.warns(dpfast.ConvergenceWarning, match="not settled.*entropy"):
        quick(data, family, process, moves=[dpfast.moves.Gibbs()], init="singletons", warmup=0, chains=1, draws=100)


@pytest.mark.parametrize("name", ["galaxies", "faithful", "mcycle"])
def test_public_data_raise_no_warning(name, reference):
    with warnings.catch_warnings(action="error"):
        dpfast.sample(reference(name).iloc[:, : 1 if name == "galaxies" else 2], draws=500, rng=0)


def test_a_slow_but_trivial_drift_is_no_problem():
    posterior = quick(two_groups(20_000), draws=19, warmup=None)
    with warnings.catch_warnings(action="error"):
        posterior.extend(81)
    for offset, record in enumerate(posterior._run.records):
        record.trace.entropy[:] = 0.69 + np.linspace(0, 0.01, 100) + 0.01 * offset
    found = posterior.diagnostics()
    assert found.rhat["entropy"] > 2 and found.converged and "take more draws" in str(found)
    posterior._run.records[0].trace.entropy[:] += 0.3
    assert "entropy" in convergence.assess(posterior._run).problems[0]


def test_sampling_and_summarising_import_nothing_heavy():
    code = (
        "import sys, dpfast; dpfast.sample([0.1, 0.5, 3.2], draws=30).summary(); "
        "print({'arviz_stats', 'scipy.stats', 'matplotlib', 'tqdm'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_acceptance_rates_count_every_proposal():
    posterior = quick(two_groups(8), moves=[dpfast.moves.SplitMerge()], draws=400, chains=1, init="one", warmup=0)
    changes = np.diff(posterior.n_clusters[0], prepend=1)
    rates = posterior.diagnostics().acceptance
    assert np.sum(changes == 1) / rates["split"] + np.sum(changes == -1) / rates["merge"] == pytest.approx(400)


def test_scores_of_constant_and_tiny_traces():
    assert np.isnan(_scores(np.ones((4, 50)))).all()
    assert _scores(np.repeat([[1.0], [2.0]], 50, axis=1)) == (np.inf, 2, 2)
    walk = np.random.default_rng(0).normal(size=(4, 100)).cumsum(axis=1)
    assert _scores(2.0**-70 * walk) == _scores(walk)
    assert _scores(walk[:1])[0] > 1.2


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ:FutureWarning")
def test_arviz_reads_the_same_draws_and_gives_the_same_scores(healthy):
    arviz = pytest.importorskip("arviz")
    exported, found = healthy.to_arviz(), healthy.diagnostics()
    np.testing.assert_array_equal(exported.posterior["n_clusters"], healthy.n_clusters)
    scale = exported.posterior["scale"].sel(scale_dim_0="y", scale_dim_1="y")
    np.testing.assert_array_equal(scale, healthy.hyperparameters["scale"][..., 1, 1])
    for name in "log_joint", "alpha":
        assert float(arviz.rhat(exported, var_names=[name])[name]) == pytest.approx(found.rhat[name])
        assert float(arviz.ess(exported, var_names=[name])[name]) == pytest.approx(found.ess_bulk[name])
    assert found.converged and not found.problems


def test_the_summary_keeps_the_estimate_apart_from_the_count(healthy):
    text = str(healthy.summary())
    assert healthy.family.description in text and "2 continuous" in text and "agree" in text
    assert text.index("Estimated clustering: 2 clusters") < text.index("Posterior of the number of clusters")
    assert interval(*(part[0, 1] for part in vars(healthy.clustering().parameters["mean"]).values())) in text


def test_names_stay_text(healthy):
    assert r"<b>$x$\n" in str(healthy.summary())
    page = healthy.summary()._repr_html_()
    assert "&lt;b&gt;$x$" in page and "<b>" not in page and "<table>" in page


@pytest.mark.parametrize(("groups", "columns"), [(100, 4), (2, 1000)])
def test_the_summary_fits_a_screen(groups, columns):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(groups), 8)
    data = 1000 * rng.normal(size=(groups, columns))[labels] + rng.normal(size=(len(labels), columns))
    lines = str(quick(data, init=labels, warmup=0, draws=10).summary()).splitlines()
    assert len(lines) < 45 and max(map(len, lines)) <= 100


def test_one_draw_of_one_row_can_be_reported():
    posterior = quick([1.5], draws=1, chains=1)
    assert "too few" in str(posterior.summary())
    assert not posterior.diagnostics().converged and "too few" in posterior.diagnostics()._repr_html_()


def test_intervals_show_the_digits_that_matter():
    assert interval(1e12 + 5, 1e12 + 1, 1e12 + 9) == "1000000000005.0 [1000000000001.0, 1000000000009.0]"
    assert interval(3.0123e-9, 2.9e-9, 3.1e-9) == "3.012e-09 [2.9e-09, 3.1e-09]"
    assert interval(-1e-9, -0.5, 0.5) == "0.00 [-0.50, 0.50]"


def test_the_summary_says_where_the_estimate_would_mislead():
    rng = np.random.default_rng(0)

    def summary(*model):
        return " ".join(str(dpfast.sample(*model, draws=200, chains=2, rng=0).summary()).split())

    hidden = summary(rng.binomial(9, rng.beta(3, 3, 100)), dpfast.Binomial(trials=9), dpfast.DirichletProcess(2.0))
    assert "overlap too much" in hidden
    plain = summary(rng.normal(size=200) + np.repeat([0, 12], 100))
    assert "overlap too much" not in plain and "no match" not in plain and "agree in substance" in plain


def test_the_summary_names_clusters_that_are_only_doubtful_rows(reference):
    posterior = dpfast.sample(reference("eye_tracking"), dpfast.Poisson(), draws=400, rng=0)
    clustering = posterior.clustering()
    doubtful = np.flatnonzero(clustering.probabilities.max(axis=0) < 0.3)
    assert len(doubtful) > 1
    assert f"no match for clusters {', '.join(map(str, doubtful))}:" in " ".join(str(posterior.summary()).split())


@pytest.mark.parametrize(("slope", "word"), [(0.3, "rising"), (-0.3, "falling")])
def test_a_trend_that_all_chains_share_is_named(slope, word, monkeypatch):
    posterior = dpfast.sample(np.random.default_rng(0).normal(size=50), draws=100, rng=0)
    noise = np.random.default_rng(1).normal(1, 0.01, 100)
    monkeypatch.setattr("dpfast._mcmc.trace.Trace.entropy", noise + slope * np.linspace(0, 0.5, 100))
    assert f"still {word}" in " ".join(str(posterior.diagnostics()).split())
