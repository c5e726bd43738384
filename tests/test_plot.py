import io
import sys

import numpy as np
import pandas as pd
import pytest
from cases import ENUMERABLE
from runs import quick, two_groups
from scipy import stats

import dpfast
from dpfast import plot

Figure = pytest.importorskip("matplotlib.figure").Figure
PLOTS = [
    plot.conditional,
    plot.replicates,
    plot.density,
    plot.clusters,
    plot.similarity,
    plot.trace,
    plot.n_clusters,
    plot.tree,
    plot.profiles,
]
NAME = r"cost in $\bad{$"


def blank():
    return Figure(figsize=(4, 3), dpi=30).add_subplot()


@pytest.fixture(scope="module")
def posterior():
    first, second = two_groups(100).T
    noise = np.random.default_rng(1).normal(size=100)
    return quick({NAME: first, "noise": noise, "second": 1e6 + second}, warmup=None)


@pytest.mark.parametrize("draw", PLOTS)
def test_each_plot_draws_on_the_axes_given_and_names_stay_text(draw, posterior):
    ax = blank()
    assert draw(posterior, ax=ax) is ax and ax.has_data()
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(TypeError, match="posterior must be"):
        draw(two_groups())
    with pytest.raises(TypeError, match="ax must be"):
        draw(posterior, ax=[ax])


def test_the_curve_is_the_marginal_density(posterior):
    ax = plot.density(posterior, "second", ax=blank())
    grid, heights = ax.lines[0].get_data()
    np.testing.assert_allclose(heights, posterior.density(grid, columns="second").mean)
    histogram, edges, _ = ax.patches[0].get_data()
    assert histogram @ np.diff(edges) == pytest.approx(1)
    assert ax.get_xlabel() == "second"


def test_clusters_are_drawn_in_the_columns_that_part_them(posterior):
    ax = plot.clusters(posterior, ax=blank())
    assert (ax.get_xlabel(), ax.get_ylabel()) == (NAME, "second")
    edges, labels = ax.collections[0].get_edgecolors(), posterior.clustering().labels
    np.testing.assert_array_equal((edges == edges[0]).all(axis=1), labels == labels[0])


def test_the_similarity_matrix_is_in_blocks_and_of_bounded_size(posterior):
    image = plot.similarity(posterior, ax=blank()).images[0].get_array()
    assert image[:50, :50].mean() > 0.9 and image[:50, 50:].mean() < 0.01
    assert plot.similarity(posterior, max_rows=30, ax=blank()).images[0].get_array().shape == (30, 30)


def test_traces_and_counts_are_the_draws(posterior):
    lines = plot.trace(posterior, "kappa", ax=blank()).lines
    np.testing.assert_array_equal([line.get_ydata() for line in lines], posterior.hyperparameters["kappa"])
    bars = plot.n_clusters(posterior, ax=blank()).patches
    assert sum(bar.get_center()[0] * bar.get_height() for bar in bars) == pytest.approx(posterior.n_clusters.mean())


def test_a_regression_shows_its_line_and_predictive_interval():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    fit = quick({"y": 1 + 2 * x + 0.5 * noise, "x": x}, dpfast.Regression("y"), warmup=None)
    ax = plot.density(fit, level=0.9, ax=blank())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    for line, chance in zip(ax.lines, (0.5, 0.05, 0.95), strict=True):
        grid, height = line.get_xydata()[15:-15].T
        np.testing.assert_allclose(height, stats.norm.ppf(chance, 1 + 2 * grid, 0.5), atol=0.2)


def test_a_gross_outlier_does_not_flatten_the_picture():
    data = np.append(two_groups()[:, 0], 1e5)
    assert plot.density(quick(data), ax=blank()).get_xlim()[1] < 20


@pytest.mark.parametrize("case", ENUMERABLE, ids=lambda case: case.name)
def test_every_family_gets_a_picture_or_advice_and_a_summary(case):
    fit = quick(case.data, case.family, draws=4, chains=1)
    assert fit.family.description[:20] in str(fit.summary())
    for draw in plot.clusters, plot.tree, plot.profiles:
        assert draw(fit, ax=blank()).has_data()
    assert len(fit.clustering().to_frame())
    try:
        assert plot.density(fit, ax=blank()).has_data()
    except ValueError as error:
        assert "use plot.clusters" in str(error)


def test_bad_choices_are_named(posterior):
    with pytest.raises(ValueError, match="one or two"):
        plot.density(posterior, [0, 1, 2])
    with pytest.raises(ValueError, match="'third'"):
        plot.clusters(posterior, "third")
    with pytest.raises(ValueError, match=r"kappa.*not 'scale'"):
        plot.trace(posterior, "scale")


def test_a_missing_extra_is_named(posterior, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "arviz", None)
    for draw in PLOTS:
        with pytest.raises(ImportError, match=r"dpfast\[plot\]"):
            draw(posterior)
    with pytest.raises(ImportError, match=r"dpfast\[arviz\]"):
        posterior.to_arviz()


def test_counts_and_categories_get_probabilities():
    rng, groups = np.random.default_rng(0), np.arange(100) % 2
    data = {"visits": rng.poisson(2 + 10 * groups), "plan": np.array([NAME, "free"])[groups]}
    fit = quick(data, dpfast.Columns({"visits": dpfast.Poisson(), "plan": dpfast.Categorical()}), warmup=None)
    grid, heights = plot.density(fit, "visits", ax=blank()).lines[0].get_data()
    np.testing.assert_allclose(heights, fit.density(grid, columns="visits").mean)
    ax = plot.density(fit, "plan", ax=blank())
    ax.figure.savefig(io.BytesIO())
    assert {text.get_text() for text in ax.get_xticklabels()} == {NAME, "free"}
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 0.5, atol=0.03)
    assert "free (100%)" in str(fit.summary())
    with pytest.raises(ValueError, match=r"'visits' \(count\), 'plan' \(category\)"):
        plot.density(fit, ["visits", "plan"])


def test_profiles_are_the_groups_means_in_standard_deviations(posterior):
    ax, labels = plot.profiles(posterior, ax=blank()), posterior.clustering().labels
    assert [text.get_text() for text in ax.get_xticklabels()] == [NAME, "noise", "second"]
    first = stats.zscore(two_groups(100)[:, 0])
    np.testing.assert_allclose(ax.images[0].get_array()[:, 0], [first[labels == group].mean() for group in (0, 1)])
    assert plot.profiles(posterior, "noise", k=1, ax=blank()).images[0].get_array().shape == (1, 1)


def test_the_tree_joins_the_nearest_components_first_under_their_own_numbers():
    centres = np.repeat([0, 100, 6], [150, 100, 50])
    fit = quick(centres + np.random.default_rng(0).normal(size=300), warmup=None, draws=50)
    assert fit.components().labels[[0, 150, -1]].tolist() == [0, 1, 2]
    ax = plot.tree(fit, ax=blank())
    leaves = {place: text.get_text() for place, text in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True)}
    assert {leaves[place] for place in ax.lines[0].get_xdata()} == {"0", "2"}


def test_ordered_categories_keep_their_order():
    levels = ["never", "seldom", "often", "always"]
    answers = pd.Categorical.from_codes(np.repeat(range(4), [10, 40, 20, 30]), levels, ordered=True)
    fit = quick(pd.DataFrame({"answer": answers}))
    ax = plot.density(fit, ax=blank())
    assert [text.get_text() for text in ax.get_xticklabels()] == levels
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], [0.1, 0.4, 0.2, 0.3])
    titles = [text.get_text() for text in plot.profiles(fit, ax=blank()).get_xticklabels()]
    assert titles == [f"answer: {level}" for level in levels]


def test_conditional_curves_are_the_posteriors_own(posterior):
    grid, heights = (
        plot.conditional(posterior, "second", NAME, q=0.3, given={"noise": 1}, ax=blank()).lines[0].get_data()
    )
    np.testing.assert_allclose(heights, posterior.quantile(0.3, "second", {NAME: grid, "noise": 1}).mean)
    ax = plot.conditional(posterior, NAME, "second", below=1, ax=blank())
    grid, heights = ax.lines[0].get_data()
    np.testing.assert_allclose(heights, posterior.cdf(1, NAME, {"second": grid}).mean)
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="must differ"):
        plot.conditional(posterior, "noise", "noise")


def test_a_statistic_is_drawn_for_the_data_and_its_replicates(posterior):
    seen = []

    def largest(rows):
        seen.append(rows["noise"].max())
        return seen[-1]

    ax = plot.replicates(posterior, largest, count=5, rng=3, ax=blank())
    assert ax.lines[0].get_xdata()[0] == np.random.default_rng(1).normal(size=100).max()
    assert seen[1:] == [rows["noise"].max() for rows in posterior.replicate(5, rng=3)]
    with pytest.raises(ValueError, match="one finite number"):
        plot.replicates(posterior, lambda rows: rows["noise"])


def test_replicates_of_categories_and_counts():
    data = {"kind": list("abb") * 10, "visits": np.arange(30) % 4}
    fit = quick(data, dpfast.Columns({"kind": dpfast.Categorical(), "visits": dpfast.Poisson()}))
    lines = plot.replicates(fit, column="kind", count=4, ax=blank()).lines
    np.testing.assert_allclose([line.get_ydata().sum() for line in lines], np.ones(4))
    np.testing.assert_allclose(plot.replicates(fit, column="visits", ax=blank()).lines[0].get_xdata()[:4], range(4))
