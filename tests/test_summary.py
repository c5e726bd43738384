"""What the summary says of the categories in each cluster."""

import re

import numpy as np
import pytest
from runs import quick

import dpfast
from dpfast._results import profiles

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")  # the runs are short


def shares_shown(posterior):
    """Return the percentages of the table of categories, (clusters, columns)."""
    lines = [re.findall(r"\((\d+)%\)", line) for line in str(posterior.summary()).splitlines()]
    return np.array([line for line in lines if line], int)


def test_overlapping_classes_show_their_probabilities_and_not_their_labelled_rows(monkeypatch):
    rng, n = np.random.default_rng(0), 3000
    agrees = rng.random((n, 3)) < 0.75
    answers = np.where(agrees == (np.arange(n) % 2 == 0)[:, None], "yes", "no")
    options = {"draws": 200, "warmup": None, "init": np.arange(n) % 2}  # a search may end with one column as the labels
    posterior = quick(answers, dpfast.Categorical(), dpfast.FiniteDirichlet(2), **options)
    estimates = posterior.clustering().to_frame().query("parameter == 'probabilities' and mean > 0.5")
    np.testing.assert_allclose(shares_shown(posterior).ravel(), 100 * estimates["mean"], atol=0.51)
    assert abs(shares_shown(posterior).mean() - 75) < 3

    # The labels follow the majority of three answers, which agrees with each one 81.25% of the time.
    monkeypatch.setattr(profiles, "_is_affordable", lambda clustering: False)
    assert abs(shares_shown(posterior).mean() - 81.25) < 2


def test_the_shares_of_categories_are_those_of_the_weighted_population():
    is_rare = np.arange(400) % 4 == 0
    kinds, family = np.where(is_rare, "rare", "common"), dpfast.Categorical(concentration=1.0)
    posterior = quick(kinds, family, dpfast.FiniteDirichlet(1), weights=np.where(is_rare, 27, 1))
    assert re.search(r"rare \((8[89]|90)%\)", str(posterior.summary()))
