import copy
import datetime
import pickle
import subprocess
import sys
import tracemalloc
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dpfast._data.table import as_table

CLEAN = np.array([[1.0, 2.0], [3.0, 0.0], [5.0, 6.0]])
HOLED = np.array([[1.0, 2.0], [np.nan, 0.0], [5.0, 6.0]])
FRAMES = [pd.DataFrame, pl.DataFrame]


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[:] = values
    return array


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.astype(dtype) for dtype in ["f2", "f4", ">f4", ">f8", "g", "i1", ">i8", "u8", object]),
        np.asfortranarray(CLEAN),
        np.repeat(CLEAN, 2, axis=1)[:, ::2],
        CLEAN[::-1].copy()[::-1],
        unaligned(CLEAN),
        read_only(CLEAN),
        CLEAN.view(np.matrix),
        np.ma.array(CLEAN),
        np.rec.fromarrays(CLEAN.T, dtype=[("a", "i1"), ("b", ">f8")]),
        CLEAN.tolist(),
        list(CLEAN),
        {"a": range(1, 6, 2), "b": pd.Series([2, 0, 6])},
        pd.DataFrame(CLEAN),
        pd.DataFrame(CLEAN, columns=[("a", 1), 2.5]).convert_dtypes(),
        pd.DataFrame(CLEAN).astype(pd.SparseDtype(float, 0)),
        pl.DataFrame(CLEAN),
        pl.DataFrame(CLEAN).cast(pl.Int128),
        sparse.csc_matrix(CLEAN),
        sparse.coo_array(CLEAN.astype("i1")),
        sparse.dok_array(CLEAN),
    ],
)
def test_every_container_reads_as_a_clean_copy(data):
    table = as_table(data)
    for values in table.numbers(), table.counts(), pickle.loads(pickle.dumps(table)).numbers():
        assert_array_equal(values, CLEAN)
        assert values.dtype in ("=f4", "=f8") and values.flags.aligned and type(values) is np.ndarray
    assert_array_equal(table.sparse_counts().toarray(), CLEAN)
    assert_array_equal(table.take([2, 0]).select(table.names[::-1]).numbers(), CLEAN[[2, 0], ::-1])
    assert_array_equal(table.take([False, True, True]).numbers(), CLEAN[1:])
    assert table.levels(table.names[1]) == (0, 2, 6)
    assert all(map(table.is_numeric, table.names)) and not table.flat and table.n_rows == 3
    table.refuse_unusable_columns()


@pytest.mark.parametrize(
    "data",
    [
        HOLED,
        [[1, 2], [None, 0], [5, 6]],
        np.ma.array([[1, 2], [2**60 + 1, 0], [5, 6]], mask=np.isnan(HOLED)),
        np.ma.array([[1, 2], [np.inf, 0], [5, 6]], mask=np.isnan(HOLED)),
        list(np.ma.array(CLEAN, mask=np.isnan(HOLED))),
        pd.DataFrame(HOLED).astype("Int64"),
        pd.DataFrame(HOLED).astype("Float32"),
        pd.DataFrame({"a": [Decimal(1), pd.NA, 5.0], "b": [2, 0, 6]}),
        pl.DataFrame({"a": [1, None, 5], "b": [2, 0, 6]}),
        pl.DataFrame({"a": [Decimal("1.0"), None, Decimal(5)], "b": [2, 0, 6]}),
        sparse.csr_array(HOLED),
    ],
)
def test_every_kind_of_hole_is_nan(data):
    table = as_table(data)
    assert_array_equal(table.counts(), HOLED)
    assert_array_equal(table.sparse_counts().toarray(), HOLED)
    assert_array_equal(table.codes(table.names[0], (1, 5)), [0, -1, 1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_are_not_copied(dtype):
    values = CLEAN.astype(dtype)
    for data in values, values[:, 0], values.T, pd.DataFrame(values, copy=False), pd.Series(values[:, 0], copy=False):
        table = as_table(data)
        assert np.shares_memory(table.numbers(), values) and table.numbers().dtype == dtype
        assert as_table(table) is table and table.select(table.names) is table


def test_a_memory_map_needs_no_large_temporary(tmp_path):
    data = np.memmap(tmp_path / "rows", "f4", "w+", shape=(10**6, 8))
    tracemalloc.start()
    table = as_table(data)
    table.refuse_unusable_columns()
    values = table.counts()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.size / 8 and np.shares_memory(values, data)
    data[654_321, 3] = np.inf
    with pytest.raises(ValueError, match="column 3, row 654321"):
        as_table(data)


def test_optional_libraries_are_imported_only_when_needed():
    script = """
import sys
import numpy as np
from dpfast._data.table import as_table
as_table(np.eye(2)).schema.match([1, None]).numbers()
assert not {"narwhals", "scipy.sparse"} & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl
for frame in pd.DataFrame({"a": ["x", None]}, dtype="category"), pl.DataFrame({"a": ["x", None]}).cast(pl.Categorical):
    assert as_table(frame).levels("a") == ("x",)
    assert list(as_table(frame).filled({"a": np.array(["x", "x"])})["a"]) == ["x", "x"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no rows"),
        (np.empty((3, 0)), "no columns"),
        ({}, "no columns"),
        (pl.DataFrame({"a": []}), "no rows"),
        (np.ones((2, 2, 2)), "3 axes"),
        *((data, "must be an array") for data in [3.0, "table.csv", None, {1, 2}, iter([1])]),
        ([1j], "complex"),
        (sparse.csr_array([[1j]]), "complex"),
        ([[1, 2], [3]], "ragged: row 1 has length 1"),
        ([[1, 2], [3, -np.inf]], "column 1, row 1 is infinite"),
        ([[1, "a"], [np.inf, None]], "column 0, row 1 is infinite"),
        (sparse.csr_array([[0, 0], [0, np.inf]]), "column 1, row 1 is infinite"),
        *((frame({"a": [1.0, 2.0], "b": [np.inf, 0.0]}), "column 'b', row 0 is infinite") for frame in FRAMES),
        *((frame({"day": [datetime.date(2020, 1, 1)]}), "'day'.* dates") for frame in FRAMES),
        *((frame({"wait": [datetime.timedelta(1)]}), "'wait'.* durations") for frame in FRAMES),
        *((frame({"a": [[1, 2]]}), "column 'a'.* list") for frame in FRAMES),
        (pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")}), "'month'.* dates"),
        (np.array(["2020"], "M8[Y]"), "dates"),
        (pd.DataFrame(CLEAN, columns=["a", "a"]), "more than one column named 'a'"),
        ({"a": [1, 2], "b": [1]}, "column 'b' has 1 rows, but column 'a' has 2"),
        ({"a": CLEAN}, "column 'a' must have one axis"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_bad_input_is_named(data, message):
    with pytest.raises((TypeError, ValueError), match=f"^x .*{message}"):
        as_table(data, "x")


@pytest.mark.parametrize("make", [np.array, list, pl.Series, lambda values: pd.Series([*values, None], dtype="Int64")])
def test_integers_never_lose_digits(make):
    assert as_table(make([0, 2**60])).numbers()[1] == 2**60
    for large in 2**53 + 1, 2**63 - 1:
        with pytest.raises(ValueError, match=f"row 1 is {large}, which would lose digits"):
            as_table(make([0, large])).numbers()
        assert as_table(make([0, large])).levels(0) == (0, large)


@pytest.mark.parametrize("data", [[0.5, 2**53 + 1], [None, 10**400]])
def test_long_python_integers_never_lose_digits(data):
    with pytest.raises(ValueError, match=r"row 1 .* lose digits"):
        as_table(data).numbers()


def test_text_is_not_a_number_but_a_boolean_is():
    table = as_table({"size": [1, "big"], "flag": [True, None], "group": pd.Series([1, 2], dtype="category")})
    assert not any(map(table.is_numeric, table.names))
    assert_array_equal(table.select(["flag"]).numbers(), [[1], [np.nan]])
    with pytest.raises(TypeError, match="column 'size', row 1 is the text 'big'"):
        table.numbers()
    with pytest.raises(TypeError, match="column 'group' has a categorical type"):
        table.select(["group"]).numbers()
    with pytest.raises(ValueError, match="no column 'sise'"):
        table.select(["sise"])


@pytest.mark.parametrize("wrong", [-1, 0.5, 1e300])
@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
@pytest.mark.parametrize("method", ["counts", "sparse_counts"])
def test_counts_are_whole_and_not_negative(wrong, make, method):
    with pytest.raises(ValueError, match=r"column 1, row 2 is .* whole numbers"):
        getattr(as_table(make([[0, 0], [1, 0], [0, wrong]])), method)()


def test_sparse_counts_are_canonical_and_leave_the_input_alone():
    data = sparse.csr_array((np.array([100, 0, 100, 1], "i1"), [2, 1, 2, 0], [0, 4, 4]), shape=(2, 10**6))
    before = data.copy()
    counts = as_table(data).sparse_counts()
    assert counts.data.tolist() == [1, 200] and counts.indices.tolist() == [0, 2] and counts.has_canonical_format
    assert (counts.dtype, counts.indptr.dtype, counts.indices.dtype) == ("f8", "i8", "i4")
    assert_array_equal(data.indices, before.indices)
    assert_array_equal(data.data, before.data)


def test_sparse_input_is_checked_and_not_made_dense_when_huge():
    with pytest.raises(ValueError, match="too large to make dense"):
        as_table(sparse.csr_array((10**5, 10**5))).numbers()
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        as_table(sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 2)))


WORDS = ["b", "é", None, "a", "b"]


@pytest.mark.parametrize(
    ("levels", "data"),
    [
        *(
            (("a", "b", "é"), data)
            for data in [
                WORDS,
                np.array([word or "" for word in WORDS]),
                np.array([(word or "").encode() for word in WORDS]),
                np.array(WORDS, np.dtypes.StringDType(na_object=None)),
                np.ma.masked_equal([word or "x" for word in WORDS], "x"),
                pd.Series(WORDS),
                pd.Series(WORDS, dtype="string"),
                pd.Categorical(WORDS, ["é", "unused", "b", "a"]),
                pd.Series(pd.Categorical(WORDS, ["é", "unused", "b", "a"])),
                pl.Series(WORDS),
                pl.Series(WORDS, dtype=pl.Categorical),
            ]
        ),
        (("z", "b", "é"), pl.Series(["b", "é", None, "z", "b"], dtype=pl.Enum(["z", "unused", "b", "é"]))),
        *(((-1, 2, 10), make([2, 10, None, -1, 2])) for make in [list, pd.Series, pl.Series]),
        ((-1, 2, 10), pd.Series([2, 10, None, -1, 2], dtype="category")),
        ((0.5, 2, "a"), [2.0, "a", np.nan, 0.5, 2]),
    ],
)
def test_levels_do_not_depend_on_the_container(levels, data):
    table = as_table(data)
    assert table.flat and repr(table.levels(0)) == repr(levels)
    assert table.codes(0, levels).tolist() == [1, 2, -1, 0, 1] and table.codes(0, levels).dtype == np.int32
    assert table.codes(0, levels[:1]).tolist() == [1, 1, -1, 0, 1]
    assert table.take([0, 2]).levels(0) == levels[1:2]


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, lambda values: pd.Series(values, dtype="boolean")])
def test_boolean_levels(make):
    table = as_table(make([True, None, False]))
    assert repr(table.levels(0)) == "(False, True)" and not table.is_numeric(0)
    assert_array_equal(table.numbers()[:, 0], [1, np.nan, 0])


def test_two_spellings_are_refused_unless_declared():
    sexes = pd.Series(["Male", "male ", "Female"], name="sex")
    with pytest.raises(ValueError, match=r"column 'sex' .* 'Male' and 'male '"):
        as_table(sexes).levels("sex")
    with pytest.raises(ValueError, match="'Male' and 'male '"):
        as_table(sexes[1:]).codes("sex", ("Female", "Male"))
    with pytest.raises(ValueError, match="'1' and 1"):
        as_table([1]).codes(0, ("1", "2+"))
    declared = as_table(sexes.astype("category"))
    assert declared.codes("sex", ("Female", "Male")).tolist() == [1, 2, 0]
    assert as_table(sexes).codes("sex", declared.levels("sex")).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "other", [unicodedata.normalize("NFD", "Adélie"), "\ufeffAdélie", "Adé\u200blie", "\uff21délie", "ADÉLIE\xa0"]
)
def test_unicode_forms_are_spellings(other):
    with pytest.raises(ValueError, match="column 0 spells one category in two ways") as error:
        as_table(["Adélie", other]).levels(0)
    assert repr(other) in str(error.value)
    with pytest.raises(ValueError, match="two ways"):
        as_table([other]).codes(0, ("Adélie",))
    assert as_table(["Adélie", "Adelie"]).levels(0) == ("Adelie", "Adélie")


def test_forms_that_look_alike_are_told_apart_in_the_message():
    with pytest.raises(ValueError, match=r"'e\\u0301' and '\\xe9'"):
        as_table(["\xe9", "e\u0301"]).levels(0)


def test_a_placeholder_in_new_rows_is_not_an_unseen_category():
    with pytest.raises(ValueError, match=r"column 0 holds '\?', which looks like a placeholder"):
        as_table(["?"]).codes(0, ("no", "yes"))
    assert as_table(["?"]).codes(0, ("?", "no", "yes")).tolist() == [0]
    assert as_table(["NA"]).codes(0, ("AS", "EU")).tolist() == [2]


def written(pattern, numbers=range(1, 13)):
    return [pattern.format(number) for number in numbers] * 5


SHUFFLED = np.random.default_rng(0).permutation(40) * 7 + 1000


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("who", [f"p{row}" for row in range(40)], "identifiers"),
        ("when", [f"2020-01-{day}" for day in range(1, 29)], "dates"),
        ("Unnamed: 0", list(range(6)), "row number"),
        ("case", list(range(1, 41)), "row number"),
        ("customerID", SHUFFLED, "identifier"),
        ("price", ["1,5", "2,25", "1,5"], "numbers read as text"),
        ("price", ["1 200", "950"], "numbers read as text"),
        ("share", ["12%", "-3.5 %"], "numbers read as text"),
        ("mass", ["1.5", "n/a", "2"], "because of 'n/a'"),
        ("mass", [*map(str, SHUFFLED), "broken"], "because of 'broken'"),
        ("case", [*range(30), None], "row number"),
        ("case", [1, None, *range(3, 30)], "row number"),
        ("case", [1, None, *range(2, 30)], "row number"),
        ("customerID", [None, *SHUFFLED.tolist()], "identifier"),
        ("customerID", SHUFFLED.astype(float), "identifier"),
        ("__index_level_0__", SHUFFLED, "identifier"),
        ("who", [None, *(f"p{row}" for row in range(40))], "identifiers"),
        *(
            ("amount", written(pattern), "numbers with units")
            for pattern in [
                *("{}00 g", "{}.5kg", "1,{}00 km/h", "-{} °C", "{} m²", "{} µg/mL", "{} years", "{}V", "{} sq ft"),
                *("USD {}", "R$ {},50", "${}k", "5'{}\"", "1h {}m", "5 ft {} in"),
            ]
        ),
        ("amount", [*written("{}00 g"), *written("{}.2 kg"), "?", "about a pound", "120"], "numbers with units"),
        ("amount", ["3 kg", "4 kg", "5 kg", "7 kg", "9 kg"], "numbers with units"),
        *(
            ("when", written(pattern, [1, 2]), "dates or times")
            for pattern in [
                *("2020-01-{:02}", "2020/1/{}", "{}/12/2020", "12/2{}/2020", "{:02}.01.2020", "{} March 2020"),
                *("Jan {}, 2020", "0{}JAN2020", "2020-01-01T0{}:30:00Z", "Mon, {} Jan 2020 10:00 PM", "2020年1月{}日"),
            ]
        ),
        *(
            ("when", written(pattern), "dates or times")
            for pattern in ["2020-{:02}", "{}/1/20", "{}:30", "{}-Jan", "Jan-{:02}", "20{:02}Q1", "{}:15:00 am"]
        ),
        ("when", [*written("2020-01-{:02}"), "unknown", "soon"], "dates or times"),
        *(
            ("sex", ["male", "female", word] * 10, "placeholder")
            for word in ["NA", " ?", "N/A", "n/a", "nan", "NaN", "<NA>", "NULL", "#N/A", "-", ".", "missing", "\\N"]
        ),
        *(
            ("answer", [*words.split(), "NA"] * 10, "holds 'NA', which looks like a placeholder")
            for words in ["M F", "YES NO", "LOW MID HIGH", "A B AB O", "1 2 3+", ""]
        ),
        ("test", ["+", "-", "?"] * 10, "placeholder"),
        ("empty", [None, None], "no values"),
        ("empty", [np.nan, np.nan], "no values"),
    ],
)
def test_unusable_columns_are_named(frame, name, values, message):
    with pytest.raises(ValueError, match=f"column '{name}' .*{message}"):
        as_table(frame({name: values})).refuse_unusable_columns()
    if message != "no values":
        as_table({name: pd.Categorical(values)}).refuse_unusable_columns()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("colour", ["red", "green", "blue", "grey", "pink", "black"]),
        ("x", [1, 2, 3, 4, 5, 6]),
        ("year", list(range(1980, 2020))),
        *((name, SHUFFLED) for name in ["paid", "price_index", "no_of_cars", "lipid"]),
        ("site_id", [1, 2, 3] * 10),
        ("children", ["0", "1", "2", "3+"] * 10),
        ("age", ["18-24", "25-34"] * 10),
        ("time", np.arange(50.0)),
        ("visits", [None, 0, 1, 2, 3] * 10),
        ("uid_share", [0.5, 0.25, None, 0.75, 0.1, 0.2]),
        *(
            ("kind", words.split("|") * 10)
            for words in [
                *("NA|EU|AS|SA", "NA|EMEA|APAC|LATAM", "NA|EU", "ZA|NA|BW", "Na|K|Ca|Mg", "en|na|fr", "Nan|Phrae|Tak"),
                *("None|Mild|Severe", "yes|no|unknown", "-|+|++", "?|!|.", "SD|ND|MN", "Jan|Feb|Mar|May", "Mon|Tue"),
                *(
                    "36 months|60 months",
                    "2WD|4WD",
                    "3G|4G|5G",
                    "0.5 mg|1 mg|2 mg|placebo",
                    "1:1|1:10|1:20",
                    "4-4-2|4-3-3",
                ),
                *("10-10-10|5-10-10", "2009-10|2010-11|2011-12", "<5|5-10|>10"),
            ]
        ),
        *(
            ("kind", written(pattern))
            for pattern in [
                "{0}0-{0}9",
                "{0}0-{0}9 kg",
                "{0}0 to {0}9 cm",
                "{0}0kg-{0}9kg",
                "{}th",
                "19{}0s",
                "site {}",
            ]
        ),
        *(("kind", written(pattern)) for pattern in ["Q{}", "chr{}", "{}th grade", "[{0}0, {0}9)"]),
        ("seat", [*written("{}A"), *written("{}B")]),
        ("rating", written("{} stars", range(1, 6))),
        ("code", pd.Series([str(code) for code in SHUFFLED], dtype="category")),
    ],
)
def test_honest_columns_pass(name, values):
    assert as_table({name: values}).refuse_unusable_columns() is None


@pytest.mark.parametrize("name", ["penguins", "house_votes_84", "faithful", "galaxies", "gvhd", "diamonds", "tonedata"])
def test_public_data_pass(reference, name):
    assert as_table(reference(name)).refuse_unusable_columns() is None


@pytest.mark.parametrize("frame", [*FRAMES, dict])
def test_new_frames_are_matched_by_name(frame):
    schema = as_table({"a": [0], "b": [0]}).schema
    new = frame({"b": [2.0], "day": [datetime.date(2020, 1, 1)], "far": [np.inf], "a": [1.0]})
    assert_array_equal(schema.match(new).numbers(), [[1, 2]])
    assert_array_equal(schema.match(frame({"b": [2]}), optional=["a"]).numbers(), [[np.nan, 2]])
    for others in {"a": [1]}, {"c": [1]}:
        with pytest.raises(ValueError, match=r"x has no column .*'b'"):
            schema.match(frame(others))


def test_new_arrays_are_matched_by_position():
    pair, single = as_table({"a": [0], "b": [0]}).schema, as_table([0]).schema
    rows = [[1, 2]], [1, 2], np.array([1, 2]), pd.Series([1, 2]), pl.Series([1, 2]), sparse.coo_array([1, 2])
    for row in *rows, pd.Series({"b": 2, "a": 1}), {"b": 2, "a": 1}:
        assert_array_equal(pair.match(row).numbers(), [[1, 2]])
        assert pair.match(row).schema == pair
    assert_array_equal(single.match([1, 2]).numbers(), [[1], [2]])
    assert_array_equal(single.match(3).numbers(), [[3]])
    assert_array_equal(pair.match([1, 2], optional=["a"]).numbers(), [[np.nan, 1], [np.nan, 2]])
    assert_array_equal(pair.match([[1, 2]], optional=["a"]).numbers(), [[1, 2]])
    assert_array_equal(pair.match(pd.Series({"b": 2, "a": 1}), optional=["a"]).numbers(), [[1, 2]])
    assert pair.match(pd.Series({"b": 2, "a": 1}, name="b"), optional=["a"]).n_rows == 2
    for wrong in 1, [1, 2, 3], np.ones((2, 3)):
        with pytest.raises(ValueError, match="x must have 2 columns"):
            pair.match(wrong)


def test_filled_pandas_frame_keeps_its_index_and_types():
    bins = pd.cut([0.5, np.nan], [0, 1, 2])
    data = pd.DataFrame({7: pd.array([1, None]), "bin": bins, "word": ["a", None], "rest": [1, 2]}, index=[9, 9])
    before = copy.deepcopy(data)
    table = as_table(data)
    filled = table.filled(
        {7: np.array([1, 1.5]), "bin": np.array(table.levels("bin") * 2), "word": np.array(["a"] * 2)}
    )
    pd.testing.assert_frame_equal(data, before)
    expected = pd.DataFrame({7: [1, 1.5], "bin": bins[[0, 0]], "word": ["a", "a"], "rest": [1, 2]}, index=[9, 9])
    pd.testing.assert_frame_equal(filled, expected)


def test_filled_keeps_the_container():
    new = CLEAN[:, 0]
    for data in HOLED, HOLED.tolist(), np.ma.masked_invalid(HOLED):
        assert_array_equal(as_table(data).filled({0: new}), CLEAN, strict=True)
    assert_array_equal(as_table(HOLED[:, 0]).filled({0: new}), new, strict=True)
    assert_array_equal(as_table(sparse.csr_array(HOLED)).filled({0: new}).toarray(), CLEAN)
    assert as_table([[1.5, None]]).filled({1: np.array(["a"])}).tolist() == [[1.5, "a"]]
    named = {"a": HOLED[:, 0], "b": HOLED[:, 1]}
    for data in named, pl.DataFrame(named), np.rec.fromarrays(HOLED.T, names="a,b").view(np.ndarray):
        filled = as_table(data).filled({"a": new})
        assert type(filled) is type(data) and np.isnan(data["a"][1])
        assert_array_equal(as_table(filled).numbers(), CLEAN)
    for data in pd.Series(HOLED[:, 0], index=[5, 6, 7]), pl.Series(HOLED[:, 0]):
        assert type(as_table(data).filled({0: new})) is type(as_table(data).filled({})) is type(data)
        assert list(as_table(data).filled({0: new})) == list(new)
