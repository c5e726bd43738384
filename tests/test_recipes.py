"""The recipes: each runs without a warning, draws its picture, and finds what its text says that it finds."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import refresh
from matplotlib import pyplot
from sklearn.metrics import adjusted_rand_score

pytestmark = pytest.mark.filterwarnings("error::dpfast.ConvergenceWarning")


def finding_groups(penguins, groups, posterior, **_):
    assert groups.n_clusters == 3
    assert (posterior.n_groups == 3).mean() > 0.9
    assert adjusted_rand_score(penguins["species"], groups.labels) > 0.9


def density_and_modes(counts, countries, fits, **_):
    assert np.mean(counts["1970"] > 1) > 0.99
    assert 0.05 < np.mean(counts["2010"] > 1) < 0.95
    for year, fit in fits.items():
        below = fit.cdf(2.1, year)
        assert below.lower < np.mean(countries[year].dropna() < 2.1) < below.upper


def latent_classes(choice, table, **_):
    assert (choice["gain"] > 2 * choice["se"]).tolist() == [False, True, True, True, False]
    assert (table["votes for Dole"] > 0.5).sum() == 2
    larger, smaller = table[table["votes for Dole"] < 0.5].itertuples()
    assert larger.Clinton < 4 < larger.Dole
    assert smaller.Clinton > smaller.Dole


def comparing_strata(penguins, shares, names, difference, **_):
    observed = pd.crosstab(penguins["island"], penguins["species"], normalize="index")[names]
    np.testing.assert_allclose(shares.mean, observed, atol=0.05)
    assert difference.quantile(0.025) > 0


def density_regression(places, levels, spending, incomes, **_):
    errors = np.sqrt(levels * (1 - levels) / len(places))
    assert (abs((places < levels[:, None]).mean(axis=1) - levels) < 3 * errors).all()
    low, median, high = spending(incomes)[0]
    assert (np.diff(median / incomes) < 0).all()
    assert (np.diff(high - low) > 0).all()


def survival(survival, kaplan_meier, patients, **_):
    assert patients["alive"].sum() == 24
    gaps = survival(kaplan_meier.surv_times)[0] - kaplan_meier.surv_prob
    assert (abs(gaps) < 3 * kaplan_meier.surv_prob_se).all()
    assert survival(365, {"age": 55})[0] < survival(365, {"age": 35})[0]


def shrinkage(counties, dispersion, low, high, table, **_):
    assert 1 < low < dispersion(counties) < high
    by_size = table.sort_values("thousands")
    small, large = (part["shrunk"].std() / part["raw"].std() for part in (by_size[:30], by_size[-30:]))
    assert small < 0.3
    assert large > 0.7


def random_effects(level, change, table, rates, design, **_):
    low, middle, high = (change.mean(axis=0)[np.digitize(level.mean(axis=0), [3, 6.5]) == k].mean() for k in range(3))
    assert middle < low < high
    assert abs(high) < 0.15
    squares = np.linalg.lstsq(design, rates.T)[1]
    assert table.loc["σ", "2.5%"] < np.sqrt(squares.mean() / (len(design) - 2)) < table.loc["σ", "97.5%"]


@pytest.mark.parametrize("page", sorted((refresh.DOCS / "recipes").glob("*.md")), ids=lambda page: page.stem)
def test_a_recipe_finds_what_it_says(page, tmp_path):
    pyplot.switch_backend("agg")
    with chdir(tmp_path):
        _, names = refresh.run(page)
    pyplot.close("all")
    assert {path.name for path in tmp_path.glob("*.png")} == set(refresh.shown_pictures(page))
    check_findings = globals()[page.stem.replace("-", "_")]
    check_findings(**names)
