import errno
import json
import math
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats

from dpfast import priors, processes
from dpfast._data.table import Schema, as_table
from dpfast._io import files
from dpfast._io.archive import FORMAT_VERSION, Saved, read, write


@dataclass(frozen=True)
class Interval(Saved):
    low: float
    high: float = field(kw_only=True)
    note: str = field(init=False, default="derived")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.saved"


def round_trip(path, tree):
    write(path, tree)
    return read(path)


def forge(path, tree, version=FORMAT_VERSION, **arrays):
    manifest = json.dumps({"format": "dpfast", "version": version, "tree": tree})
    with open(path, "wb") as file:
        np.savez(file, manifest=np.frombuffer(manifest.encode(), np.uint8), **arrays)


def test_plain_values_keep_their_types(path):
    tree = {
        "numbers": [None, True, 1, 1.0, -0.0, 5e-324, 0.1, math.inf, -math.inf, math.nan, -(2**128) - 1],
        "scalars": (np.float32(0.1), np.float64(0.1), np.uint64(2**64 - 1), np.bool_(True)),
        "text": ["", "nan", "a\0b\0", "$x$ <b>\n\"'\\", "😀", "\ud83d\ude00", "\udc80"],
        1: ["int", "0x10"],
        ("a", (2, "1")): {"1": [], 1: ()},
        "objects": [Schema(("a", 0), True, False), Interval(0.0, high=math.inf)],
    }
    assert repr(round_trip(path, tree)) == repr(tree)
    assert round_trip(path, 10**5000) == 10**5000
    assert os.listdir(path.parent) == [path.name]


def test_arrays_are_stored_once_and_need_no_pickle(path):
    grid = np.arange(6, dtype="i1").reshape(2, 3)
    arrays = [grid, grid.T, grid[:, ::2], np.array(1.5), np.empty((0, 2)), np.array(["é", "a\0b"]), grid > 2, grid]
    loaded = round_trip(path, arrays)
    for array, expected in zip(loaded, arrays, strict=True):
        assert_array_equal(array, expected, strict=True)
        assert array.flags.writeable
    assert loaded[0] is loaded[-1]
    with np.load(path, allow_pickle=False) as file:
        assert len(dict(file)) == len(arrays)  # the manifest, less the repeat
    assert_array_equal(round_trip(path, grid.astype(">f8")), grid.astype("=f8"), strict=True)


def test_sparse_arrays_keep_their_index_types(path):
    counts = as_table([[0, 2], [None, 0]]).sparse_counts()
    loaded = round_trip(path, counts)
    assert isinstance(loaded, sparse.csr_array) and loaded.shape == (2, 2)
    for part in "data", "indices", "indptr":
        assert_array_equal(getattr(loaded, part), getattr(counts, part), strict=True)


TABULATED = stats.rv_discrete(values=([1, 3], [0.25, 0.75]))


@pytest.mark.parametrize(
    "prior", [stats.geom(0.1), stats.poisson(mu=2, loc=1), stats.gamma(2), TABULATED, TABULATED(1)]
)
def test_distributions(path, prior):
    assert_array_equal(round_trip(path, prior).cdf(np.arange(8)), prior.cdf(np.arange(8)))


def test_priors_and_processes(path):
    tree = [
        priors.Normal([0, 1], 2),
        priors.Wishart(3, np.eye(2)),
        priors.Flat(),
        processes.DirichletProcess(),
        processes.PitmanYor(alpha=priors.Gamma(2, 1, upper=5), discount=priors.Beta(1, 2)),
        processes.FiniteDirichlet(4, alpha=2),
    ]
    assert round_trip(path, tree) == tree
    finite = round_trip(path, processes.MixtureOfFinite(components=stats.geom(0.3), concentration=2))
    assert finite.components.pmf(1) == 0.3 and finite.concentration == 2


class Impostor(stats.rv_discrete):
    def _pmf(self, k):
        return 0.5**k


@pytest.mark.parametrize("value", [object(), {1}, len, np.array([None]), np.ma.masked, Impostor(a=1, name="geom")()])
def test_what_cannot_be_saved_leaves_the_old_file(path, value):
    write(path, "old")
    with pytest.raises(TypeError, match="cannot save"):
        write(path, [value])
    assert read(path) == "old" and os.listdir(path.parent) == [path.name]


def test_only_our_own_classes_go_by_bare_names(path):
    forge(path, ["object", "Schema", {"names": ["tuple", [0]], "named": False, "flat": True}])
    assert read(path) == Schema((0,), False, True)
    forge(path, ["object", "Interval", {"low": 0, "high": 1}])
    with pytest.raises(ValueError, match="'Interval': define or import it first"):
        read(path)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (["object", "this.s", {}], "unknown class"),
        (["object", "Schema", {"colour": 1}], "damaged"),
        (["distribution", "describe", ["tuple", []], ["dict", []]], "lacks"),
        (["array", "absent"], "damaged"),
        (["array", "pickled"], "damaged"),
        (["csr", [1, 2], "seven", "seven", "ends"], "damaged"),
        (["unheard of"], "damaged"),
    ],
)
def test_a_file_cannot_name_code_or_break_invariants(path, tree, message):
    forge(path, tree, pickled=np.array([None]), seven=np.array([7]), ends=np.array([0, 1]))
    with pytest.raises(ValueError, match=f"{path.name} .*{message}"):
        read(path)
    assert "this" not in sys.modules


def test_newer_foreign_and_absent_files(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        read(path)
    with pytest.raises(FileNotFoundError, match="inner"):
        write(path / "inner", 1)
    with pytest.raises(ValueError, match="not an ordinary file"):
        write(path.parent, 1)
    forge(path, None, version=FORMAT_VERSION + 1)
    with pytest.raises(ValueError, match=f"{path.name} was saved by a newer dpfast"):
        read(path)
    for save in np.save, np.savez, np.savetxt:
        with open(path, "wb") as file:
            save(file, np.arange(3))
        with pytest.raises(ValueError, match=f"{path.name} is damaged or was not saved by dpfast"):
            read(path)


def test_a_huge_claimed_size_is_refused_before_allocating(path):
    forge(path, ["array", "huge"])
    with zipfile.ZipFile(path, "a") as archive, archive.open("huge.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)})
    with pytest.raises(ValueError, match="size it claims"):
        read(path)


def test_damage_anywhere_is_refused_or_harmless(path):
    labels = np.arange(1000)
    write(path, labels)
    whole = path.read_bytes()
    for position in [*range(500), *range(500, len(whole) - 200, 97), *range(len(whole) - 200, len(whole))]:
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match=path.name):
            read(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x11]) + whole[position + 1 :])
        try:
            loaded = read(path)
        except ValueError as error:
            assert path.name in str(error)
        else:
            assert_array_equal(loaded, labels, strict=True)


def test_a_process_killed_while_saving_leaves_the_earlier_file(path):
    script = """
import sys
import numpy as np
from dpfast._io import files
from dpfast._io.archive import write

def stall(stream, array, **options):
    stream.write(array.tobytes()[: array.nbytes // 2])
    print("half written", flush=True)
    sys.stdin.read()

np.lib.format.write_array = stall
write(sys.argv[1], "later" * 100_000)
"""
    write(path, "earlier")
    command = [sys.executable, "-c", script, path]
    for _ in range(2):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            line = child.stdout.readline()
            child.kill()
        assert line.strip() == b"half written" and read(path) == "earlier"
        assert len(os.listdir(path.parent)) == 2  # the latest half-written file, and none before it
    write(path.with_name("other"), 1)
    assert len(os.listdir(path.parent)) == 3
    write(path, "later")
    assert sorted(os.listdir(path.parent)) == ["other", path.name]


def test_a_save_survives_another_to_the_same_path(path):
    attempts = []

    def interrupted(file):
        attempts.append(file.write(b"outer"))
        if len(attempts) == 1:
            write(path, "inner")

    files.replace(path, interrupted)
    assert path.read_bytes() == b"outer" and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace a file that is being replaced")
def test_threads_may_save_to_one_path(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda value: write(path, np.full(1000, value)), range(24)))
    assert len(set(read(path))) == 1 and os.listdir(path.parent) == [path.name]


def test_a_read_only_file_is_kept(path):
    write(path, "precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=f"read-only.*{path.name}"):
        write(path, "other")
    assert read(path) == "precious" and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_saving_needs_no_chmod_and_keeps_a_private_file_private(path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    write(path, 1)
    path.chmod(0o600)
    monkeypatch.setattr(os, "chmod", refuse)
    write(path, 2)
    assert read(path) == 2 and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")
def test_saving_treats_permissions_and_links_as_open_does(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("link")
    ordinary.touch()
    write(path, 1)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    write(link, 2)
    assert read(path) == 2 and link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
