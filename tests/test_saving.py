import copy
import dataclasses
import json
import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import ENUMERABLE, GENERATIVE
from fixtures.fits import CHECKPOINTS
from runs import assert_same, awkward, quick, two_groups
from scipy import stats

import dpfast
from dpfast._common import notices
from dpfast._io import archive, storage
from dpfast._io import checkpoint as _checkpoint
from dpfast._mcmc.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.mark.parametrize("case", [*ENUMERABLE, *GENERATIVE], ids=lambda case: case.name)
def test_every_family_goes_on_from_a_file_as_if_it_had_not_stopped(case, path):
    quick(case.data, case.family, draws=7, keep=6, chains=1).save(path)
    assert_same(dpfast.load(path).extend(9), quick(case.data, case.family, draws=16, keep=6, chains=1))


@pytest.mark.parametrize(
    "process", [dpfast.PitmanYor(), dpfast.FiniteDirichlet(4), dpfast.MixtureOfFinite(stats.geom(0.2))], ids=type
)
def test_every_process_goes_on_from_a_file_or_a_pickle(process, path):
    whole, part = (quick(awkward(200), None, process, draws=draws, thin=2) for draws in (19, 8))
    part.save(path)
    assert_same(dpfast.load(path).extend(11), whole)
    assert_same(pickle.loads(pickle.dumps(part)).extend(11), whole)


def test_a_file_has_few_arrays_and_the_data_once(path):
    data = two_groups(5000)
    quick(data, draws=40, chains=4, keep=2).save(path)
    assert path.stat().st_size < 2 * data.nbytes + 4 * 5000 * (4 + 1 + 2)  # labels, visits and two partitions
    quick(two_groups(), draws=300).save(path)
    with np.load(path, allow_pickle=False) as file:
        assert len([file[name] for name in file]) < 50


def test_answers_do_not_swell_a_pickle():
    posterior = quick(two_groups())
    size = len(pickle.dumps(posterior))
    posterior.summary(), posterior.partitions, posterior.density(two_groups())
    assert len(pickle.dumps(posterior)) < 1.02 * size


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda chain: pickle.loads(pickle.dumps(chain))])
def test_a_pickled_chain_goes_on_exactly(clone):
    chain = dpfast.Chain(awkward(200), rng=0)
    chain.warm_up(8)
    chain.step(3)
    np.testing.assert_array_equal(clone(chain).step(20).log_joint, chain.step(20).log_joint)


def test_a_file_from_an_earlier_version_opens_whole():
    fixture = Path(__file__).parent / "fixtures" / "format-1.npz"
    posterior, stored = dpfast.load(fixture), json.loads(fixture.with_suffix(".json").read_text())
    answers = {
        "n_clusters": posterior.n_clusters,
        "log_joint": posterior.log_joint,
        "scale": posterior.hyperparameters["scale"].mean(axis=1),
        "partitions": posterior.partitions,
        "labels": posterior.clustering("vi").labels,
        "log_density": posterior.log_density({"length": [0.0, 9.0], "mass": [1.0, 9.0]}),
    }
    for name, value in answers.items():
        np.testing.assert_allclose(value, stored[name], rtol=1e-9, err_msg=name)
    posterior.extend(20)
    np.testing.assert_array_equal(posterior.log_joint[:, :12], stored["log_joint"])
    assert posterior.log_joint.shape == (2, 32)
    assert posterior.clustering("vi").labels.tolist() == stored["labels"]


def places(node):
    """Yield each container in a tree, with each of its keys."""
    inner = vars(node) if dataclasses.is_dataclass(node) else node
    for key in list(inner) if isinstance(inner, dict) else range(len(inner)) if isinstance(inner, list) else ():
        yield inner, key
        yield from places(inner[key])


def test_an_inconsistent_file_is_refused_or_works(path):
    quick(awkward(), draws=3, chains=1).save(path)
    tree, refused = archive.read(path), 0
    for container, key in list(places(tree)):
        value = container[key]
        if isinstance(value, np.ndarray):
            faults = [value[:-1], value * np.array(100, value.dtype), ~value if value.dtype.kind in "iu" else -value]
        else:
            faults = [None, 0, -1] if isinstance(value, int | float) else [None]
        for container[key] in faults:
            archive.write(path, tree)
            try:
                with np.errstate(all="ignore"):
                    posterior = dpfast.load(path)
            except ValueError as error:
                refused += "run.npz" in str(error)
            else:
                assert posterior.extend(2).n_clusters.min() >= 1, key
        container[key] = value
    assert refused > 80


@pytest.mark.parametrize(
    ("part", "key"), [("chains", "labels"), ("chains", "statistics"), ("records", "partitions"), ("records", "sizes")]
)
def test_the_error_names_the_file(part, key, path):
    quick(two_groups()).save(path)
    tree = archive.read(path)
    tree[part][1][key] += 1
    archive.write(path, tree)
    with pytest.raises(ValueError, match=r"run\.npz is damaged"):
        dpfast.load(path)


def test_a_checkpoint_resumes_draw_for_draw(path):
    whole = quick(awkward(), keep=5)
    quick(awkward(), draws=6, keep=5, checkpoint=path)
    assert_same(quick(np.asfortranarray(awkward()), keep=5, checkpoint=path, rng=None), whole)
    assert_same(dpfast.load(path), whole)
    assert_same(quick(awkward(), keep=5, checkpoint=path), whole)


@pytest.mark.parametrize(("owner", "name"), [(Record, "fill"), (Record, "absorb"), (notices.ProgressBar, "add")])
def test_an_interrupted_checkpoint_resumes_draw_for_draw(owner, name, path, monkeypatch):
    original, calls = getattr(owner, name), []

    def interrupting(*arguments):
        original(*arguments)
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, interrupting)
    with pytest.warns(UserWarning, match="interrupted"):
        part = quick(awkward(), draws=40, keep=4, checkpoint=path)
    assert 0 < part.entropy.shape[1] < 40
    assert_same(dpfast.load(path), part)
    whole = quick(awkward(), draws=40, keep=4)
    assert_same(quick(awkward(), draws=40, keep=4, checkpoint=path), whole)
    assert_same(part.extend(40 - part.entropy.shape[1]), whole)


def test_a_checkpoint_is_written_after_warm_up_and_then_when_due(path, monkeypatch):
    saved = []
    monkeypatch.setattr(storage, "save", lambda run, path: saved.append(run.n_draws))
    monkeypatch.setattr(_checkpoint, "LEAST_SECONDS", 1e9)
    quick(two_groups(), draws=100, checkpoint=path)
    assert saved == [1, 100]
    monkeypatch.setattr(_checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(_checkpoint, "TIME_SHARE", 1e9)
    quick(two_groups(), draws=100, checkpoint=path)
    assert len(saved) > 5


@pytest.mark.parametrize(
    "change",
    [
        {"data": two_groups(seed=1)},
        {"family": dpfast.Gaussian(kappa=1.0)},
        {"process": dpfast.DirichletProcess(2.0)},
        {"moves": [dpfast.moves.Gibbs()]},
        {"init": np.arange(60) % 3},
        *({name: 3} for name in ("chains", "thin", "warmup", "keep", "rng", "draws")),
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(change, path):
    quick(two_groups(), draws=4, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"(its|over) {next(iter(change))}.*untouched"):
        quick(**{"data": two_groups(), "checkpoint": path, **change})
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": [0.0, 1e12, 3e12], "b": [0.1, 0.5, 0.7]}, {"a": [0.0, 1e12, 3e12], "b": [0.1, 0.5, 0.7 + 1e-15]}),
        (["a", "b", "a"], ["c", "d", "c"]),
        ({"a": [0.1, 0.5, 0.7]}, {"b": [0.1, 0.5, 0.7]}),
        ([0.1, 0.5, 0.7], ["a", "b", "a"]),
        (np.eye(3, 5), np.eye(3, 5) + 1e-2 * np.eye(3, 5, 4)),
        (np.eye(3, 5), np.eye(3, 5) + 1),
    ],
    ids=["last digit", "categories", "names", "type", "wide", "wide and shifted"],
)
def test_any_change_to_the_data_is_refused(first, second, path):
    quick(first, draws=2, checkpoint=path)
    with pytest.raises(ValueError, match="its data"):
        quick(second, checkpoint=path)


def test_a_default_may_be_left_out_or_spelled_out(path):
    quick(two_groups(), draws=2, checkpoint=path)
    resumed = quick(two_groups(), dpfast.Gaussian(), dpfast.DirichletProcess(), checkpoint=path)
    assert_same(resumed, quick(two_groups()))


def test_a_checkpoint_keeps_its_model_when_a_default_changes(path, monkeypatch):
    whole, bind = quick(two_groups()), dpfast.Gaussian.bind
    quick(two_groups(), draws=2, checkpoint=path)
    monkeypatch.setattr(dpfast.Gaussian, "bind", lambda *arguments: dataclasses.replace(bind(*arguments), kappa=3.0))
    assert_same(quick(two_groups(), checkpoint=path), whole)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names a kernel for x86-64")
def test_a_checkpoint_resumes_under_another_blas_kernel(tmp_path):
    script = """
import sys
from fixtures.fits import CHECKPOINTS
for name, fit in CHECKPOINTS.items():
    fit.sample(checkpoint=f"{sys.argv[1]}/{name}.npz")
"""
    search_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem", "PYTHONPATH": search_path}
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, tmp_path], env=environment, check=True)
    for name, fit in CHECKPOINTS.items():
        begun = dpfast.load(tmp_path / f"{name}.npz").log_joint
        resumed = fit.sample(draws=9, checkpoint=tmp_path / f"{name}.npz").log_joint
        assert resumed.shape[1] == 9 and np.array_equal(resumed[:, :6], begun)


def test_a_relative_checkpoint_stays_where_it_began(tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    (other / "run.npz").write_text("precious")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(notices.ProgressBar, "add", lambda bar, count: os.chdir(other))
    posterior = quick(two_groups(), checkpoint="run.npz")
    assert Path.cwd() == other and (other / "run.npz").read_text() == "precious"
    assert_same(dpfast.load(tmp_path / "run.npz"), posterior)


def test_a_read_only_checkpoint_may_be_read_but_not_lengthened(path):
    posterior = quick(two_groups(), checkpoint=path)
    path.chmod(0o444)
    assert_same(quick(two_groups(), checkpoint=path), posterior)
    with pytest.raises(PermissionError, match="read-only"):
        quick(two_groups(), draws=30, checkpoint=path)


def test_a_checkpoint_never_overwrites_a_foreign_file(path):
    np.savez(path, precious=np.arange(3))
    before = path.read_bytes()
    with pytest.raises(ValueError, match="not saved by dpfast"):
        quick(two_groups(), checkpoint=path)
    assert path.read_bytes() == before


def test_an_unwritable_checkpoint_is_refused_before_sampling(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        quick(two_groups(), warmup=10**8, checkpoint=tmp_path / "absent" / "run.npz")
    with pytest.raises(ValueError, match="ordinary file"):
        quick(two_groups(), warmup=10**8, checkpoint=tmp_path)
    with pytest.raises(TypeError, match="checkpoint"):
        quick(two_groups(), checkpoint=True)


def test_a_full_disk_does_not_lose_the_draws(path, monkeypatch):
    def full(*arguments, **arrays):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(UserWarning, match="not saved.*No space"):
        assert_same(quick(two_groups(), checkpoint=path), quick(two_groups()))
    assert not list(path.parent.iterdir())
