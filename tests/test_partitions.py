import _thread
import dataclasses
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from dpfast._core.contingency import Blocks
from dpfast._core.descent import Descent
from dpfast._core.label_codes import disagreements, renumber, share_together
from dpfast.partitions import _labels, credible_ball, distances, expected_loss, point_estimate, similarity

both_losses = pytest.mark.parametrize("loss", ["vi", "binder"])


def plain_losses(candidates, draws, loss):
    """The (candidates, draws) losses from their definitions, through each partition's matrix of pairs."""
    a = (candidates[:, :, None] == candidates[:, None, :])[:, None]
    b = (draws[:, :, None] == draws[:, None, :])[None]
    if loss == "binder":
        return (a != b).mean(axis=(2, 3))
    return np.log2(a.sum(axis=3) * b.sum(axis=3) / (a & b).sum(axis=3) ** 2).mean(axis=2)


def all_partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*labels, k] for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


def noisy(truth, n_draws, noise, seed=0):
    rng = np.random.default_rng(seed)
    shape = (n_draws, len(truth))
    return np.where(rng.random(shape) < noise, rng.integers(truth.max() + 2, size=shape), truth)


@pytest.fixture(scope="module")
def draws():
    return noisy(np.arange(30) % 4, 40, 0.4)


@both_losses
def test_distances_follow_their_definition(draws, loss):
    for labels in [draws[0], np.zeros(30, int), np.arange(30)]:
        expected = plain_losses(labels[None], draws, loss)[0]
        np.testing.assert_allclose(distances(labels, draws, loss), expected, rtol=1e-12)
        assert expected_loss(labels, draws, loss) == pytest.approx(expected.mean())
    assert distances(5 - draws[3], draws, loss)[3] == 0


def test_vi_from_one_cluster_is_the_entropy_in_bits(draws):
    assert expected_loss(np.zeros(30), draws[:1]) == pytest.approx(entropy(np.bincount(draws[0]), base=2))


@both_losses
def test_search_matches_enumeration(loss):
    candidates = all_partitions(7)
    rng = np.random.default_rng(1)
    unsampled = 0
    for seed in range(60):
        modes = rng.integers(rng.integers(2, 5), size=(rng.integers(1, 4), 7))
        draws = np.vstack([noisy(mode, rng.integers(1, 8), rng.uniform(0, 0.5), seed) for mode in modes])
        best = plain_losses(candidates, draws, loss).mean(axis=1).min()
        assert expected_loss(point_estimate(draws, loss), draws, loss) == pytest.approx(best, abs=1e-6)
        unsampled += plain_losses(draws, draws, loss).mean(axis=1).min() > best + 1e-6
    assert unsampled > 10


@both_losses
def test_no_move_or_merge_improves_the_estimate(loss):
    rng = np.random.default_rng(2)
    draws = np.rint(np.linspace(0, 4, 120) + rng.normal(0, 0.3, (900, 120)) + rng.normal(0, 0.1, (900, 1)))
    labels = point_estimate(draws, loss)
    clusters = range(labels.max() + 1)
    moves = [np.where(np.arange(120) == row, k, labels) for row in range(0, 120, 3) for k in [*clusters[:6], -1]]
    merges = [np.where(labels == a, b, labels) for a in clusters[:8] for b in range(a)]
    least = min(expected_loss(other, draws, loss) for other in moves + merges)
    assert least >= expected_loss(labels, draws, loss) - 1e-7


@both_losses
@pytest.mark.parametrize("n_draws", [20, 200])
def test_whole_clusters_are_split_and_merged(loss, n_draws):
    # Twenty pairs of groups, each joined in 35% or 65% of the draws: no draw gets them all right.
    group = np.repeat(np.arange(40), 120)
    shares = np.tile([0.35, 0.65], 10)
    joined = np.random.default_rng(3).permuted(np.arange(n_draws)[:, None] < shares * n_draws, axis=0)
    draws = np.where(joined[:, group // 2], group // 2 * 2, group)
    best = np.where(shares[group // 2] > 0.5, group // 2 * 2, group)
    assert distances(best, draws).min() > 0
    np.testing.assert_array_equal(point_estimate(draws, loss), _labels.by_size(best))


def test_blurred_clusters_are_lumped_well():
    # Sixteen clusters on a grid overlap so much that the four quadrants have a lower VI than they do.
    rng = np.random.default_rng(0)
    position = rng.uniform(0, 4, (2, 6000))
    across, down = (position + rng.logistic(0, 0.28, (120, 2, 6000))).clip(0, 3).astype(int).swapaxes(0, 1)
    draws = 4 * across + down
    quadrants, cells = (expected_loss([4, 1] @ (position // side), draws) for side in (2, 1))
    assert expected_loss(point_estimate(draws), draws) <= quadrants < cells


@pytest.mark.parametrize("blur", [0.41, 0.43, 0.45])
def test_a_few_draws_do_not_outvote_a_single_cluster(blur):
    rng = np.random.default_rng(0)
    position = rng.uniform(0, 4, (2, 20_000))
    across, down = (position + rng.logistic(0, blur, (80, 2, 20_000))).clip(0, 3).astype(int).swapaxes(0, 1)
    draws = 4 * across + down
    assert expected_loss(point_estimate(draws), draws) <= expected_loss(np.zeros(20_000), draws)


@both_losses
@pytest.mark.parametrize(("n", "n_clusters"), [(20_000, 5), (4000, 400), (3000, 1000)])
def test_noise_is_averaged_away(loss, n, n_clusters):
    truth = np.arange(n) % n_clusters
    np.testing.assert_array_equal(point_estimate(noisy(truth, 60, 0.08), loss), truth)


@both_losses
@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1], [0] * 300, range(300), range(70_000)], ids=len)
def test_a_certain_partition_is_returned(loss, labels):
    draws = np.tile(labels, (3, 1))
    np.testing.assert_array_equal(point_estimate(draws, loss), labels)
    assert credible_ball(labels, draws, loss=loss).radius == 0


@pytest.mark.parametrize("n_slots", [8, 200, 300], ids=["dense", "sparse", "no pair table"])
def test_tables_track_the_cost_as_rows_move_and_clusters_merge(n_slots):
    draws = noisy(np.arange(200) % 3, 30, 0.15)
    descent = Descent(Blocks(*_labels.histories(draws), np.arange(201, dtype=np.int32)), np.arange(200) % 6, n_slots)
    alone = expected_loss(np.arange(200), draws, "binder")
    for step in [descent.merge, descent.sweep, descent.sweep]:
        step()
        labels = np.where(descent.slots < 0, -1 - np.arange(200), descent.slots)
        assert 2 * descent.cost() / 30 / 200**2 == pytest.approx(expected_loss(labels, draws, "binder") - alone)
        np.testing.assert_array_equal(_labels.by_size(labels), np.arange(200) % 3)
    descent = Descent(Blocks(*_labels.histories(draws), np.arange(201, dtype=np.int32)), draws[0], n_slots)
    assert descent.sweep() > 10
    assert 2 * descent.cost() / 30 / 200**2 == pytest.approx(expected_loss(descent.slots, draws, "binder") - alone)


def test_wade_and_ghahramani(reference):
    draws = reference("wade_galaxy_draws")
    vi, binder = np.repeat(range(3), [7, 72, 3]), np.repeat(range(7), [7, 1, 1, 68, 1, 1, 3])
    found = [expected_loss(labels, draws, loss) for labels in (vi, binder) for loss in ("binder", "vi")]
    assert found == pytest.approx([0.2371114, 0.9393739, 0.2182427, 1.0142939], abs=1e-7)
    np.testing.assert_array_equal(point_estimate(draws), _labels.by_size(vi))
    np.testing.assert_array_equal(point_estimate(draws, "binder"), _labels.by_size(binder))
    ball = credible_ball(vi, draws)
    assert (ball.upper.n_clusters, ball.lower.n_clusters) == (2, 15)
    found = [ball.radius, ball.upper.distance, ball.lower.distance]
    assert found == pytest.approx([1.8321725, 1.3635925, 1.6693249], abs=1e-7)


@both_losses
@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999])
def test_credible_ball(draws, loss, level):
    centre = point_estimate(draws, loss)
    ball = credible_ball(centre, draws.reshape(4, 10, 30), level, loss)
    distance = distances(centre, draws, loss)
    inside = distance <= ball.radius
    assert inside.mean() >= level > (distance < ball.radius).mean()
    counts = np.array([len(set(draw)) for draw in draws])
    assert (ball.upper.n_clusters, ball.lower.n_clusters) == (counts[inside].min(), counts[inside].max())
    assert ball.horizontal.distance == ball.radius
    for bound in (ball.upper, ball.lower, ball.horizontal):
        assert bound.distance == distance[inside & (counts == bound.n_clusters)].max()
        assert bound.distance == pytest.approx(expected_loss(centre, [bound.labels], loss))
        assert bound.labels.max() + 1 == bound.n_clusters
    with pytest.raises(dataclasses.FrozenInstanceError):
        ball.radius = 0


@pytest.mark.parametrize("rows", [None, [70, 2, 2, -1], slice(5, 80, 2), np.arange(90) % 3 == 0, (4,), range(3)])
def test_similarity(rows):
    draws = noisy(np.arange(90) % 4, 37, 0.4)
    chosen = draws if rows is None else draws[:, rows]
    np.testing.assert_allclose(similarity(draws, rows), (chosen[:, :, None] == chosen[:, None, :]).mean(axis=0))


def relabel(draws):
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, size=(len(draws), draws.max() + 1))
    return np.take_along_axis(numbers, draws, axis=1)


FORMS = {
    "relabelled": relabel,
    "int8": lambda draws: (draws * 63 - 128).astype(np.int8),
    "int16": lambda draws: (draws * -256).astype(np.int16),
    "big-endian": lambda draws: draws.astype(">i4"),
    "uint64": lambda draws: np.uint64(2**64 - 1) - draws.astype(np.uint64),
    "float16": lambda draws: draws.astype(np.float16),
    "huge floats": lambda draws: draws * 1e300,
    "signed zeros": lambda draws: np.where(draws == 0, np.resize([0.0, -0.0, 0.0], 30), draws),
    "fortran": np.asfortranarray,
    "strided": lambda draws: np.repeat(draws[:, ::-1], 2, axis=1)[:, ::-2],
    "read-only": lambda draws: np.broadcast_to(draws, draws.shape),
    "list": np.ndarray.tolist,
    "frame": lambda draws: pd.DataFrame(draws).astype("Int64"),
    "chains": lambda draws: np.asfortranarray(draws.reshape(4, 10, 30)),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_and_numbering_change_nothing(draws, form):
    other = FORMS[form](draws)
    labels = point_estimate(draws)
    np.testing.assert_array_equal(point_estimate(other), labels)
    np.testing.assert_array_equal(distances(-labels, other), distances(labels, draws).reshape(np.shape(other)[:-1]))
    np.testing.assert_array_equal(similarity(other), similarity(draws))
    np.testing.assert_array_equal(credible_ball(labels, other).lower.labels, credible_ball(labels, draws).lower.labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: point_estimate([0, 1]), "draws must have shape"),
        (lambda: point_estimate(np.zeros((0, 4))), "draws .* at least one"),
        (lambda: point_estimate([[0, 1], [0]]), "draws must be a rectangular"),
        (lambda: point_estimate([[0, 1], [0.5, 1]]), r"draws\[1, 0\] is 0.5"),
        (lambda: point_estimate([[0, np.nan]]), r"draws\[0, 1\] is nan"),
        (lambda: point_estimate([[0, np.inf]]), r"draws\[0, 1\] is inf"),
        (lambda: point_estimate([["a", "b"]]), "draws must hold whole numbers"),
        (lambda: point_estimate([[0, None]]), "draws must hold whole numbers"),
        (lambda: point_estimate(np.ma.masked_equal([[0, 1]], 1)), "draws .* masked"),
        (lambda: point_estimate(np.broadcast_to(0, (10**6, 10**6))), "limits"),
        (lambda: point_estimate([[0, 1]], "rand"), "loss must be"),
        (lambda: expected_loss([0, 1, 2], [[0, 1]]), r"labels must have shape \(2,\)"),
        (lambda: credible_ball([0, 1], [[0, 1]], level=95), "level"),
        (lambda: similarity([[0, 1]], [2]), "rows"),
        (lambda: similarity([[0, 1]], [0.5]), "rows"),
        (lambda: similarity([[0, 1]], 1), "rows"),
        (lambda: similarity(np.zeros((2, 10**5), np.int8)), "80.0 GB.*rows="),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_kernels_check_what_they_index():
    codes, step = np.array([[0, 0], [1, 0], [1, 1]], np.uint8), np.arange(4, dtype=np.int32)
    for call in [
        lambda: Blocks(codes, np.array([2, 1]), step),
        lambda: Blocks(codes, np.array([2, 2]), step[:3]),
        lambda: Descent(Blocks(codes, np.array([2, 2]), step), np.array([0, 0, 9]), 2),
        lambda: renumber(codes, codes[:2]),
        lambda: disagreements(codes, np.array([3]), np.zeros(3)),
        lambda: share_together(codes, 0, 3, np.zeros((2, 2))),
    ]:
        with pytest.raises(ValueError, match=r"must|fit"):
            call()


@pytest.mark.parametrize(("n_clusters", "bytes_per_label"), [(10, 4), (5000, 30), (50_000, 50)])
def test_memory_is_linear(n_clusters, bytes_per_label):
    draws = np.tile((np.arange(50_000) % n_clusters).astype(np.min_scalar_type(n_clusters)), (64, 1))
    tracemalloc.start()
    labels = point_estimate(draws)
    loss = expected_loss(labels, draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert loss == 0
    assert peak < bytes_per_label * draws.size


def test_a_sweep_can_be_interrupted_from_another_thread(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    n = 40_000  # pairs that all meet in the one cluster of each draw: a slow sweep
    blocks = Blocks(np.zeros((n, 50), np.uint8), np.ones(50, int), np.arange(n + 1, dtype=np.int32))
    whole, interrupted = (Descent(blocks, np.arange(n) // 2, n // 2) for _ in range(2))
    whole.sweep()
    before = interrupted.work

    def interrupt():
        while interrupted.work == before:
            pass
        _thread.interrupt_main()

    thread = threading.Thread(target=interrupt, daemon=True)
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        interrupted.sweep()
        thread.join()
    assert before < interrupted.work < whole.work


def test_by_size():
    np.testing.assert_array_equal(_labels.by_size(np.array([9, -4, 7, 7, -4, 3, 3, 3, 8])), [3, 1, 2, 2, 1, 0, 0, 0, 4])


def test_overlap():
    rng = np.random.default_rng(4)
    labels, other = rng.integers(100, size=5000, dtype=np.int8), rng.integers(90, size=5000, dtype=np.uint64)
    np.testing.assert_array_equal(_labels.overlap(labels, other), pd.crosstab(labels, other))
