"""The discrete families and the exponential, as users meet them."""

import numpy as np
import pandas as pd
import pytest
from enumeration import LIMIT
from exact import z_score
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score

import dpfast
from dpfast import Binomial, Categorical, Exponential, Multinomial, Poisson
from dpfast._core import mixture
from dpfast.priors import Beta, Gamma

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
GROUPS = np.repeat([0, 1, 2], 80)


def fit(data, family=None, process=None, draws=200, **options):
    return dpfast.sample(data, family, process, **{"draws": draws, "chains": 2, "rng": 0} | options)


def agreement(posterior, groups):
    return adjusted_rand_score(groups, posterior.clustering().labels)


@pytest.mark.parametrize(
    ("name", "column", "family", "expected", "error"),
    [
        ("eye_tracking", "count", Poisson(shape=1, rate=1), 7.28, 0.03),
        ("thumbtacks", "successes", Binomial(9, a=1, b=1), 6.33, 0.05),
    ],
)
def test_known_numbers_of_clusters(reference, name, column, family, expected, error):
    counts = fit(reference(name)[column], family, dpfast.DirichletProcess(1.0), draws=8000, chains=1).n_clusters[0]
    own_error = counts.reshape(20, -1).mean(axis=1).std(ddof=1) / np.sqrt(20)
    assert abs(counts.mean() - expected) < 3 * np.hypot(error, own_error) < 0.5


def simulated(kind, groups, rng):
    patterns = np.random.default_rng(1).permuted(np.tile([[0], [1], [2]], 12), axis=0)[groups]
    return {
        "poisson": lambda: (rng.poisson(np.array([0.2, 3, 9])[patterns[:, :4]]), Poisson()),
        "exponential": lambda: (rng.exponential(np.array([1, 30, 900])[patterns[:, :5]]), Exponential()),
        "bernoulli": lambda: (rng.random((len(groups), 36)) < np.tile(0.1 + 0.4 * patterns, 3), Binomial()),
        "binomial": lambda: (rng.binomial(200, np.array([0.01, 0.2, 0.6])[groups]), Binomial(200)),
        "categorical": lambda: (
            np.where(rng.random(patterns.shape) < 0.7, patterns, rng.integers(4, size=patterns.shape)),
            Categorical(),
        ),
        "multinomial": lambda: (
            rng.multinomial(40, (1 + 3 * patterns) / (12 + 3 * patterns.sum(1)[:, None])),
            Multinomial(),
        ),
    }[kind]()


KINDS = ["poisson", "exponential", "bernoulli", "binomial", "categorical", "multinomial"]


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_find_groups_and_answer_everything(kind, tmp_path):
    data, family = simulated(kind, GROUPS, np.random.default_rng(0))
    data = data.astype(float).reshape(len(GROUPS), -1)
    data[::40, 0] = np.nan
    posterior = fit(data, family)
    assert agreement(posterior, GROUPS) > 0.9
    assert np.isfinite(posterior.log_density(data)).all()
    assert type(family).__name__ in str(posterior.summary())
    assert np.isfinite(posterior.log_density(posterior.sample_predictive(20, rng=0))).all()
    posterior.save(tmp_path / "fit.npz")
    np.testing.assert_array_equal(dpfast.load(tmp_path / "fit.npz").log_density(data), posterior.log_density(data))
    assert agreement(dpfast.variational(data, family, rng=0), GROUPS) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_any_layout_gives_the_same_chain(kind):
    data, family = simulated(kind, GROUPS[::4], np.random.default_rng(0))
    data = data.astype(np.float32)
    layouts = data.astype(float), data, np.asfortranarray(data, ">f8"), data.repeat(2, axis=0)[::2], data.tolist()
    clean, *others = (dpfast.Chain(layout, family, rng=0).step(3).log_joint for layout in layouts)
    np.testing.assert_allclose(others, [clean] * 4, rtol=1e-12)


def test_idle_columns_do_not_break_the_groups_into_dust():
    rng = np.random.default_rng(0)
    data, family = simulated("categorical", GROUPS, rng)
    assert agreement(fit(np.hstack([data, rng.integers(4, size=(len(data), 50))]), family), GROUPS) > 0.9


def test_short_documents_on_one_topic_stay_together():
    data = np.random.default_rng(0).multinomial(10, np.full(300, 1 / 300), 200)
    assert fit(data, Multinomial()).clustering().n_clusters == 1


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_leave_one_group_whole(kind):
    data, family = simulated(kind, np.ones(200, int), np.random.default_rng(0))
    assert fit(data, family).clustering().n_clusters == 1


@pytest.mark.parametrize(
    ("family", "values", "support"),
    [
        (Poisson(shape=Gamma(9, 3), rate=1), [0, 2, 30], 200),
        (Binomial(40), [0, 2, 30], 41),
        (Categorical(), [0, 1, 2], 3),
    ],
)
def test_probabilities_sum_to_one(family, values, support):
    posterior = fit(np.repeat(values, 5), family, draws=20)
    assert np.exp(posterior.log_density(np.arange(support))).sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("shape", [1e-30, 0.3, 7.9, 8.1, 1e3])
@pytest.mark.parametrize("largest", [3, 16, 17, 10**7])
def test_predictives_match_scipy_at_every_scale(shape, largest):
    counts = np.random.default_rng(0).integers(largest + 1, size=(21, 7))
    for family, law in [
        (Poisson(shape=shape, rate=0.01), stats.nbinom(shape, 0.01 / 1.01)),
        (Binomial(largest, a=shape, b=2), stats.betabinom(largest, shape, 2)),
        (Multinomial(concentration=shape), stats.dirichlet_multinomial(np.full(7, shape), counts.sum(axis=1))),
    ]:
        kernel = dpfast.Chain(counts, family, init="one", rng=0).sampler.state.family
        scores = mixture.log_scores(kernel, np.zeros((1, kernel.width)))[:, 0]
        expected = law.logpmf(counts).reshape(21, -1).sum(axis=1)
        np.testing.assert_allclose(scores, expected, rtol=1e-11, atol=1e-12 * largest)


@pytest.mark.parametrize("concentration", [1e-90, 1.0, 1e11])
def test_many_categorical_columns_do_not_overflow(concentration):
    data = np.random.default_rng(0).integers(2, size=(30, 700))
    kernel = (
        state := dpfast.Chain(data, Categorical(concentration=concentration), init="singletons").sampler.state
    ).family
    matches = np.sum(data == data[0], axis=1)
    expected = matches * np.log1p(1 / concentration) + 700 * np.log(concentration / (2 * concentration + 1))
    np.testing.assert_allclose(mixture.log_scores(kernel, state.clusters()[:1])[:, 0], expected, atol=1e-8)


def test_one_model_in_two_families_gives_one_chain():
    """With more clusters than a kernel scores at once."""
    successes = np.random.default_rng(0).integers(31, size=1000)

    def labels(data, family):
        moves = [dpfast.moves.Gibbs(lazy=False)]
        chain = dpfast.Chain(data, family, dpfast.DirichletProcess(200.0), moves=moves, init="singletons", rng=0)
        assert chain.step(2).n_clusters.min() > 256
        return chain.labels

    rows, nothing = np.column_stack([successes, 30 - successes]), np.full(1000, np.nan)
    blocks = dpfast.Columns({0: Poisson(shape=1, rate=1), 1: Binomial(30, a=0.5, b=0.5)})
    expected = labels(rows, Multinomial(concentration=0.5))
    np.testing.assert_array_equal(labels(np.column_stack([nothing, successes]), blocks), expected)
    expected = labels(np.eye(31)[successes], Multinomial(concentration=0.5))
    np.testing.assert_array_equal(labels(successes, Categorical(concentration=0.5)), expected)


def test_long_documents_match_scipy():
    counts = np.random.default_rng(0).poisson(2, (9, 3000))
    state = dpfast.Chain(counts, Multinomial(concentration=1e-60), init="singletons").sampler.state
    expected = stats.dirichlet_multinomial.logpmf(counts, counts[0] + 1e-60, counts.sum(axis=1))
    np.testing.assert_allclose(mixture.log_scores(state.family, state.clusters()[:1])[:, 0], expected)


def test_rows_of_ten_million_trials():
    groups = np.repeat([0, 1], 30)
    data = np.random.default_rng(0).multinomial(10**7, np.array([[0.2, 0.3, 0.5], [0.21, 0.3, 0.49]])[groups])
    posterior = fit(data, Multinomial())
    assert agreement(posterior, groups) == 1
    assert np.mean(posterior.n_clusters == 2) > 0.95


def test_tiny_concentrations_give_no_nan():
    chain = dpfast.Chain(50 * np.eye(40), Multinomial(concentration=1e-4), rng=0)
    chain.warm_up(5)
    trace = chain.step(5)
    assert np.isfinite(trace.log_joint).all()
    assert (trace.n_clusters == 40).all()
    np.testing.assert_allclose(chain.draw_parameters()["probabilities"].sum(axis=1), 1)
    empty = np.zeros((100, chain.sampler.state.family.width))
    drawn = mixture.draw_parameters(chain.sampler.state.family, empty, np.random.default_rng(0))
    np.testing.assert_allclose(np.exp(drawn).sum(axis=1), 1)


def test_sparse_data_stay_sparse_and_match_dense_ones():
    data, family = simulated("multinomial", GROUPS, np.random.default_rng(0))
    traces = [dpfast.Chain(*given, rng=0).step(5).log_joint for given in [(data, family), (sparse.coo_array(data),)]]
    np.testing.assert_array_equal(*traces)
    vast = sparse.csr_array((np.ones(20_000), (np.arange(20_000), np.arange(20_000) % 50)), shape=(20_000, 10**5))
    assert np.isfinite(dpfast.Chain(vast, rng=0).step(1).log_joint).all()


def test_exposure_explains_unequal_counts():
    rng = np.random.default_rng(0)
    years = rng.uniform(20, 400, len(GROUPS))
    frame = pd.DataFrame({"years": years, "claims": rng.poisson(years * np.array([4, 1, 0.05])[GROUPS])})
    for unit in 1e-9, 1e9:
        clustering = fit(frame.assign(years=years * unit), Poisson(exposure="years")).clustering()
        assert adjusted_rand_score(GROUPS, clustering.labels) > 0.98
        np.testing.assert_allclose(np.sort(clustering.parameters["rate"].mean[:3, 0]) * unit, [0.05, 1, 4], rtol=0.1)


def test_waiting_times_in_any_units():
    data, family = simulated("exponential", GROUPS, np.random.default_rng(0))
    plain, tiny = fit(data, family, draws=20), fit(data * 2.0**-400, family, draws=20)
    np.testing.assert_array_equal(plain.partitions, tiny.partitions)
    np.testing.assert_allclose(tiny.log_density(data * 2.0**-400) - plain.log_density(data), 5 * 400 * np.log(2))
    np.testing.assert_allclose(tiny.hyperparameters["rate"] * 2.0**400, plain.hyperparameters["rate"])


def test_the_density_of_waiting_times_integrates_to_one():
    posterior = fit(np.random.default_rng(0).exponential(50, 100), Exponential(shape=3), draws=20)
    grid = np.geomspace(1e-6, 1e8, 4000)
    assert np.trapezoid(np.exp(posterior.log_density(grid)) * grid, np.log(grid)) == pytest.approx(1, abs=1e-6)
    assert posterior.log_density([-1.0])[0] == -np.inf


@pytest.mark.parametrize("zeros", [3, 160])
def test_exact_zeros_do_not_collapse_the_fit(zeros):
    data = np.random.default_rng(0).exponential(10, 400)
    data[:zeros] = 0
    posterior = fit(data, Exponential())
    clustering = posterior.clustering()
    assert posterior.hyperparameters["rate"].min() > 1e-12
    assert np.mean(clustering.labels[zeros:] == 0) > 0.9
    assert clustering.parameters["rate"].mean[0, 0] == pytest.approx(0.1, rel=0.2)


def test_rounded_waiting_times_keep_their_rate():
    clustering = fit(np.round(np.random.default_rng(0).exponential(0.5, 2000)), Exponential()).clustering()
    assert clustering.n_clusters == 1
    assert clustering.parameters["rate"].mean[0, 0] == pytest.approx(2, rel=0.1)


def test_an_outlier_that_leaves_takes_no_digits_with_it():
    data = np.append(np.random.default_rng(0).exponential(size=50), 1e18)
    chain = dpfast.Chain(data, Exponential(shape=1, rate=1), dpfast.DirichletProcess(1.0), init="one", rng=0)
    log_joint = chain.step(3).log_joint[-1]
    assert dpfast.Chain(data, chain.family, chain.process, init=chain.labels).sampler.state.log_joint() + (
        chain.sampler.problem.log_jacobian
    ) == pytest.approx(log_joint, abs=1e-6)


def test_an_unseen_category_is_rare_and_tells_nothing():
    frame = pd.DataFrame({"a": list("xy") * 50, "b": list("uv") * 50, "c": [True, False] * 50})
    posterior = fit(frame)
    new = pd.DataFrame({"c": True, "b": "u", "a": ["new", None]})
    unseen, missing = posterior.log_density(new)
    assert unseen - missing == pytest.approx(-np.log(101))
    np.testing.assert_allclose(*posterior.predict_proba(new))


def test_a_capped_prior_is_sampled_exactly():
    """With no data, the slice step must give back the prior."""
    family = Poisson(shape=Gamma(0.3, 1e-6, upper=50.0), rate=1)
    draws = fit(np.full(3, np.nan), family, draws=4000, chains=1, moves=[dpfast.moves.Gibbs()]).hyperparameters["shape"]
    assert abs(z_score((draws[0] / 50) ** 0.3, 0.5)) < LIMIT


@pytest.mark.parametrize("family", [Poisson(), Exponential(), Binomial(), Binomial(5)], ids=repr)
def test_kernels_outlive_changes_to_the_array(family, monkeypatch):
    monkeypatch.setattr("dpfast._mcmc.problem.COPIED_BYTES", 0)
    data = np.random.default_rng(0).integers(2, size=(60, 2)).astype(float)
    chain = dpfast.Chain(data, family, rng=0)
    data[:] = np.resize([-3, np.inf, np.nan, 0.5, 1e300, -np.inf, 2], data.shape)
    assert len(chain.step(3).n_clusters) == 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 2])
def test_the_fewest_rows(kind, n):
    data, family = simulated(kind, GROUPS[:n], np.random.default_rng(0))
    assert np.isfinite(fit(data * 0, family, draws=5).log_joint).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Poisson(shape=0), "shape must be"),
        (lambda: Poisson(rate="1"), "rate must be a number"),
        (lambda: Poisson(exposure=-1), "exposure must be"),
        (lambda: Exponential(shape=Beta(1, 1)), "prior of shape must be Gamma"),
        (lambda: Binomial(0), "trials must be from 1"),
        (lambda: Binomial(2.5), "trials must be an integer"),
        (lambda: Categorical(concentration=np.nan), "concentration must be"),
        (lambda: fit([1, -2], Poisson()), "column 0, row 1 is -2"),
        (lambda: fit([[1, 2], [1, 0.5]], Multinomial()), "column 1, row 1 is 0.5"),
        (lambda: fit(sparse.csr_array([[1, 2], [-1, 0]])), "column 0, row 1 is -1"),
        (lambda: fit([1, 2], Multinomial()), "from 2 to"),
        (lambda: fit([1e15, 2], Poisson()), "the limit is 1e"),
        (lambda: fit([1, -2], Exponential()), "row 1 is -2, but a waiting time"),
        (lambda: dpfast.Chain([1, 2], Exponential()).set_data([1, -2]), "row 1, column 0 is negative"),
        (lambda: fit([1, 2], Exponential(resolution=-1)), "resolution must be"),
        (lambda: fit([1, 7], Binomial(5)), "row 1 is 7, more than trials=5"),
        (lambda: fit({"y": [1, 7], "n": [2, 3]}, Binomial("n")), "column 'y', row 1 is 7"),
        (lambda: fit({"y": [1, 7], "n": [2, None]}, Binomial("n")), "column 'n', row 1"),
        (lambda: fit({"y": [1, 7]}, Binomial("n")), "no column 'n'"),
        (lambda: fit({"t": [1, 7]}, Poisson(exposure="t")), "no column to model"),
        (lambda: fit({"y": [0, 7], "t": [0, 0]}, Poisson(exposure="t")), "column 't', row 1 is 0"),
        (lambda: fit({"y": [None, None]}, Categorical()), "column 'y' has no values"),
        (lambda: fit({"sex": ["Male", "male "]}, Categorical()), "'Male' and 'male '"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_reuters(reference):
    long = reference("reuters_counts")
    counts = sparse.csr_array((long["count"], (long["doc_id"], long["word_id"])))
    held = counts[::10]
    train = counts[np.arange(counts.shape[0]) % 10 > 0]
    pooled = stats.dirichlet_multinomial.logpmf(held.toarray(), train.sum(axis=0) + 0.5, held.sum(axis=1))
    assert np.mean(fit(train, draws=5, warmup=2, chains=1).log_density(held) - pooled) > 50
