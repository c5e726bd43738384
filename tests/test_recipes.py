"""The recipes: each runs without a warning, draws its picture, and finds what its text says that it finds."""

from contextlib import chdir

import numpy as np
import pytest
import refresh
from matplotlib import pyplot
from sklearn.metrics import adjusted_rand_score

pytestmark = pytest.mark.filterwarnings("error::dpfast.ConvergenceWarning")


def finding_groups(penguins, groups, posterior, **_):
    assert groups.n_clusters == 3
    assert (posterior.n_groups == 3).mean() > 0.9
    assert adjusted_rand_score(penguins["species"], groups.labels) > 0.9


def latent_classes(choice, table, **_):
    assert (choice["gain"] > 2 * choice["se"]).tolist() == [False, True, True, True, False]
    assert (table["votes for Dole"] > 0.5).sum() == 2
    larger, smaller = table[table["votes for Dole"] < 0.5].itertuples()
    assert larger.Clinton < 4 < larger.Dole
    assert smaller.Clinton > smaller.Dole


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
