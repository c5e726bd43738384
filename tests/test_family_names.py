"""A bound family says in words what it is, and which columns its hyperparameters describe."""

import numpy as np
import pytest

import dpfast

RNG = np.random.default_rng(0)
DATA = {
    "length": RNG.normal(10, 1, 40),
    "mass": RNG.normal(5000, 100, 40),
    "sex": RNG.choice(["f", "m"], 40),
    "site": RNG.choice(["a", "b", "c"], 40),
    "eggs": RNG.poisson(3, 40),
    "chicks": RNG.poisson(2, 40),
}
FAMILY = dpfast.Columns(
    {
        ("mass", "length"): dpfast.Gaussian(kappa=0.01),
        ("sex", "site"): dpfast.Categorical(),
        ("eggs", "chicks"): dpfast.Poisson(),
    }
)


def test_each_block_prints_its_columns_and_what_is_fixed_or_learned():
    family = dpfast.Chain(DATA, FAMILY, rng=0).family
    lines = [" ".join(line.split()) for line in str(family).splitlines()]
    assert lines[:2] == ["Gaussian on 2 columns", "columns mass, length"]
    assert {"kappa fixed at 0.01", "scale learned, under a prior that suits the data"} < set(lines)
    assert any(line.startswith("concentration learned, under") and "Gamma(shape=0.5," in line for line in lines)
    assert "columns eggs, chicks" in lines and repr(family) == str(family)


@pytest.mark.parametrize("family", ["Gaussian", "StudentT", "GaussianLocation", "Poisson", "Multinomial"])
def test_many_columns_print_in_a_few_short_lines(family):
    counts = np.random.default_rng(0).poisson(np.arange(1, 61), (200, 60))
    lines = str(dpfast.Chain(counts, getattr(dpfast, family)(), rng=0).family).splitlines()
    assert lines[0].startswith(family) and 2 < len(lines) < 8 and max(map(len, lines)) < 200


def test_hyperparameters_name_their_columns():
    learned = dpfast.sample(DATA, FAMILY, draws=10, chains=1, rng=0).hyperparameters
    assert learned.columns["scale"] == ("mass", "length") and learned.columns["concentration"] == ("sex", "site")
    assert learned["scale"][..., 0, 0].mean() > 1000 * learned["scale"][..., 1, 1].mean()
    assert set(learned.columns) == {name for name, shape in learned.shapes.items() if shape}
    assert "scale (mass, length)" in repr(learned)
