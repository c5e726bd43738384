"""One suite over every container and column type: what is read from it, and what comes back in it."""

import datetime
import enum
import pickle
import uuid
from decimal import Decimal
from functools import partial

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import dpfast
from dpfast._data.table import as_table
from dpfast._io import archive

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")

# What a column holds, with a hole in row 1; what the hole is filled with; and its levels, unless they are ordered.
CONTENTS = {
    "real": ([0.5, None, 2.5, -1.5], 2.5, (-1.5, 0.5, 2.5)),
    "whole": ([3, None, 1, 2], 2, (1, 2, 3)),
    "flag": ([True, None, False, True], False, (False, True)),
    "text": (["mid", None, "top", "low"], "low", ("low", "mid", "top")),
}
GRADES, CODES = ["top", "unused", "mid", "low"], [2, 9, 3, 1]


def dictionary(values, categories, ordered=False, code_type="int8"):
    codes = pa.array([categories.index(value) if value in categories else None for value in values], code_type)
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=ordered)


def pandas_of(dtype):
    return partial(pd.Series, dtype=dtype)


def polars_of(dtype):
    return partial(pl.Series, dtype=dtype)


def arrow_of(dtype):
    return partial(pa.array, type=dtype)


def backed_by_arrow(make):
    return lambda values: pd.Series(pd.arrays.ArrowExtensionArray(make(values)))


# Each type: its library, its name, what it holds, what makes it, and what it declares.
ARROW_TYPES = [
    *((str(dtype), "real", arrow_of(dtype), None) for dtype in (pa.float32(), pa.float64())),
    *((str(dtype), "whole", arrow_of(dtype), None) for dtype in (pa.uint8(), pa.int64())),
    ("bool", "flag", arrow_of(pa.bool_()), None),
    *((str(dtype), "text", arrow_of(dtype), None) for dtype in (pa.string(), pa.large_string())),
    ("dictionary", "text", partial(dictionary, categories=GRADES), "categories"),
    ("dictionary of numbers", "whole", partial(dictionary, categories=CODES, code_type="uint32"), "categories"),
    ("ordered dictionary", "text", partial(dictionary, categories=GRADES, ordered=True), GRADES),
    ("ordered dictionary of numbers", "whole", partial(dictionary, categories=CODES, ordered=True), CODES),
]
TYPES = [
    *(("arrow", *row) for row in ARROW_TYPES),
    *(("pandas", f"Arrow {name}", holds, backed_by_arrow(make), rest) for name, holds, make, rest in ARROW_TYPES),
    *(("pandas", dtype, "real", pandas_of(dtype), None) for dtype in ("float32", "float64", "Float64")),
    *(("pandas", dtype, "whole", pandas_of(dtype), None) for dtype in ("Int8", "UInt64", "float64")),
    ("pandas", "boolean", "flag", pandas_of("boolean"), None),
    *(("pandas", str(dtype), "text", pandas_of(dtype), None) for dtype in (None, "object", "string")),
    ("pandas", "category", "text", pandas_of(pd.CategoricalDtype(GRADES)), "categories"),
    ("pandas", "category of numbers", "whole", pandas_of(pd.CategoricalDtype(CODES)), "categories"),
    ("pandas", "category of reals", "real", pandas_of(pd.CategoricalDtype([2.5, 0.5, -1.5])), "categories"),
    ("pandas", "category of flags", "flag", pandas_of(pd.CategoricalDtype([False, True])), "categories"),
    ("pandas", "ordered", "text", pandas_of(pd.CategoricalDtype(GRADES, True)), GRADES),
    ("pandas", "ordered numbers", "whole", pandas_of(pd.CategoricalDtype(CODES, True)), CODES),
    *(("polars", str(dtype), "real", polars_of(dtype), None) for dtype in (pl.Float32, pl.Float64)),
    *(("polars", str(dtype), "whole", polars_of(dtype), None) for dtype in (pl.UInt8, pl.Int64)),
    ("polars", "Boolean", "flag", polars_of(pl.Boolean), None),
    ("polars", "String", "text", polars_of(pl.String), None),
    ("polars", "Categorical", "text", polars_of(pl.Categorical), "categories"),
    ("polars", "Enum", "text", polars_of(pl.Enum(GRADES)), GRADES),
]

OTHER = [0.25, 0.5, 0.75, 1.25]
ROWS = pd.Index([7, 7, 3, 5], name="case")


def chunked(column):
    return pa.chunked_array([column[:1], column[1:1], column[1:]])


CONTAINERS = {
    "pandas": {
        "frame": lambda column: pd.DataFrame({"c": column, "other": OTHER}).set_axis(ROWS),
        "series": lambda column: column.set_axis(ROWS).rename("c"),
        "unnamed series": lambda column: column,
        "array": lambda column: column.array if not isinstance(column.dtype, np.dtype) else column,
        "dict of series": lambda column: {"c": column.set_axis(ROWS).rename("c"), "other": np.array(OTHER)},
        "dict of arrays": lambda column: {"c": CONTAINERS["pandas"]["array"](column.rename("c"))},
    },
    "polars": {
        "frame": lambda column: pl.DataFrame({"c": column, "other": OTHER}),
        "series": lambda column: column.alias("c"),
        "unnamed series": lambda column: column,
        "dict": lambda column: {"c": column.alias("c"), "other": np.array(OTHER)},
    },
    "arrow": {
        "table": lambda column: pa.table({"c": chunked(column), "other": OTHER}),
        "record batch": lambda column: pa.record_batch({"c": column, "other": OTHER}),
        "chunked array": chunked,
        "array": lambda column: column,
        "dict of chunked arrays": lambda column: {"c": chunked(column), "other": np.array(OTHER)},
        "dict of arrays": lambda column: {"c": column, "other": np.array(OTHER)},
    },
}
CASES = [
    pytest.param(holds, make, declares, contain, id=f"{library}-{container}-{name}-{holds}")
    for library, name, holds, make, declares in TYPES
    for container, contain in CONTAINERS[library].items()
]


def assert_same(found, expected):
    """Equal in container, labels, types and values."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_index_type=True, check_column_type=True)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected)
    elif isinstance(expected, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(found, expected)
    elif isinstance(expected, pl.DataFrame):
        polars.testing.assert_frame_equal(found, expected)
    elif isinstance(expected, pl.Series):
        polars.testing.assert_series_equal(found, expected)
    elif isinstance(expected, np.ndarray):
        assert_array_equal(found, expected, strict=True)
    else:
        assert found.equals(expected), (found, expected)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("schemas") / "schema.npz"

    def save_and_load(schema):
        archive.write(path, schema)
        return archive.read(path)

    return save_and_load


@pytest.mark.parametrize(("holds", "make", "declares", "contain"), CASES)
def test_a_column_goes_in_and_comes_out(holds, make, declares, contain, saved):
    values, filler, levels = CONTENTS[holds]
    if isinstance(declares, list):
        levels = tuple(level for level in declares if level in levels)
    data = contain(make(values))
    table = as_table(data)
    name = table.names[0]
    assert repr(table.levels(name)) == repr(levels)
    assert table.codes(name, levels).tolist() == [-1 if value is None else levels.index(value) for value in values]
    assert table.is_numeric(name) == (holds in ("real", "whole") and not declares)
    assert table.is_ordered(name) == isinstance(declares, list)

    complete = [filler if value is None else value for value in values]
    column = np.array(complete, float if table.is_numeric(name) else object)  # as the models give them
    expected = contain(make(complete))
    assert_same(table.filled({name: column}), expected)
    assert_same(saved(table.schema).build({name: column, "other": np.array(OTHER)}, fitted_rows=True), expected)
    assert_same(data, contain(make(values)))


def birds():
    rng = np.random.default_rng(0)
    group = np.arange(60) % 2
    frame = pd.DataFrame(
        {
            "mass": rng.normal(size=60) + 10 * group,
            "eggs": rng.integers(100, size=60),
            "island": np.array(["north", "south"])[group],
            "size": pd.Categorical(np.array(["small", "big"])[group], ["small", "medium", "big"], ordered=True),
            "ringed": pd.array(group == 1),
        }
    )
    for row, name in enumerate(["mass", "island", "size", "ringed"]):
        frame.loc[row, name] = None
    return frame


def fit(data, *model):
    return dpfast.sample(data, *model, draws=10, warmup=10, chains=1, threads=1, rng=0)


def as_polars(frame):
    return pl.from_pandas(frame).cast({"size": pl.Enum(["small", "medium", "big"])})


@pytest.mark.parametrize(
    "contain",
    [
        lambda frame: frame.set_axis(pd.date_range("2020-01-01", periods=60, tz="Europe/Paris")),
        lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        lambda frame: dict(frame.items()),
        as_polars,
        pa.table,
        pa.record_batch,
    ],
    ids=["pandas", "Arrow-backed pandas", "dict", "Polars", "table", "record batch"],
)
def test_every_container_gives_the_same_fit_and_the_same_imputation(contain, tmp_path):
    data, reference = contain(birds()), fit(birds())
    fit(data).save(tmp_path / "run.npz")
    posterior = dpfast.load(tmp_path / "run.npz")
    assert_array_equal(posterior.log_joint, reference.log_joint)
    assert_array_equal(posterior.log_density(contain(birds().iloc[:, ::-1])), reference.log_density(birds()))
    for result, expected in (
        (posterior.impute(), reference.impute()),
        (posterior.impute(data), reference.impute(birds())),
    ):
        assert result.missing.sum() == 4
        assert_same(result.data, contain(expected.data))
        assert list(result.probabilities["size"]) == ["small", "big"]
    new = posterior.sample_predictive(20, rng=0)
    assert type(new) is type(data) and as_table(new).is_ordered("size")


class Colour(enum.Enum):
    RED = 1
    BLUE = 2
    GREEN = 3


DAYS = pd.date_range("2020-03-28", periods=3, name="day")
INDEXES = {
    "range": pd.RangeIndex(10, 4, -2, name=0),
    "unsigned": pd.Index([1, 2, 2**63], dtype="uint64"),
    "reals": pd.Index([0.5, np.nan, 2.0]),
    "flags": pd.Index([True, False, None], dtype="boolean"),
    "nullable": pd.Index([1, None, 2**60 + 1], dtype="Int64"),
    "Arrow-backed": pd.Index(["a", "b", "c"], dtype=pd.ArrowDtype(pa.string())),
    "text": pd.Index(["a", "b", ""], name=("a", 1)),
    "text with a hole": pd.Index(["a", None, "c"]),
    "mixed": pd.Index([1, "1", 2.5]),
    "dates": DAYS,
    "dates with a hole": pd.DatetimeIndex(["2020-01-01", None, "1500-01-01"], dtype="M8[s]"),
    "business days": pd.bdate_range("2020-01-03", periods=3),
    "zoned": pd.date_range("2020-10-25 01:00", periods=3, freq="h", tz="Europe/Paris"),
    "offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3.5))),
    "UTC": DAYS.tz_localize("UTC"),
    "durations": pd.timedelta_range(0, periods=3, freq="min"),
    "periods": pd.period_range("2020Q1", periods=3, freq="Q"),
    "intervals": pd.interval_range(0, 3, closed="left"),
    "categories": pd.CategoricalIndex(["b", "a", "c"], ["c", "b", "a", "unused"], ordered=True),
    "bins": pd.CategoricalIndex(pd.cut([1, 2, 3], 3)),
    "levels": pd.MultiIndex.from_arrays([["a", "a", None], DAYS], names=["site", None]),
    "tuples": pd.Index([("a", 1), ("b", 2), ("c",)], tupleize_cols=False),
    "objects": pd.Index([datetime.date(2020, 1, 1), Decimal("1.50"), uuid.UUID(int=7)]),
    "more objects": pd.Index([b"\xff", DAYS[0], datetime.time(1, 30)]),
}
MATRIX = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
@pytest.mark.parametrize("axis", ["index", "columns"])
def test_labels_come_back(index, axis, saved):
    frame = pd.DataFrame(MATRIX, **{axis: index})
    table = as_table(frame)
    columns = dict(zip(table.names, MATRIX.T, strict=True))
    assert_same(table.filled(columns), frame)
    for schema in table.schema, saved(table.schema), pickle.loads(pickle.dumps(table.schema)):
        assert_same(schema.build(columns, fitted_rows=True), frame)


def test_labels_that_no_file_can_hold_are_kept_until_saved_and_are_then_text(saved):
    frame = pd.DataFrame(MATRIX, index=list(Colour))
    schema, columns = as_table(frame).schema, dict(enumerate(MATRIX.T))
    assert_same(schema.build(columns, fitted_rows=True), frame)
    assert list(saved(schema).build(columns, fitted_rows=True).index) == list(map(str, Colour))


@pytest.mark.parametrize("contain", [dict, pd.DataFrame])
def test_column_labels_that_are_not_text(contain):
    frame = birds()
    data = contain({("a", 1): frame["mass"].to_numpy(), ("a", 2): frame["size"].array})
    posterior = fit(data)
    for result in posterior.impute(), posterior.impute(data):
        assert list(result.data) == list(data) and list(result.probabilities) == [("a", 2)]
    by_position = posterior.density([0.0], columns=0).mean
    for columns in ("a", 1), [("a", 1)]:
        assert_array_equal(posterior.density([0.0], columns=columns).mean, by_position)


def test_bins_come_back_as_bins_in_their_order(saved):
    bins = pd.Series(pd.cut([20, 3, 100], [0, 5, 10, 50, 100]), name="age")
    table = as_table(bins)
    assert table.levels("age") == ("(0, 5]", "(10, 50]", "(50, 100]")
    assert_same(saved(table.schema).build({"age": table.column("age").decoded()}), bins)
    in_arrow = as_table(pa.table(bins.to_frame()))
    assert in_arrow.codes("age", in_arrow.levels("age")).tolist() == [1, 0, 2]


def test_arrow_chunks_may_each_have_their_own_dictionary_and_a_null_in_it():
    chunks = [pa.array(part).dictionary_encode(null_encoding="encode") for part in (["b", None], ["a", "b", None])]
    table = as_table(pa.chunked_array(chunks))
    assert table.codes(0, table.levels(0)).tolist() == [1, -1, 0, 1, -1]


@pytest.mark.parametrize(
    "make",
    [
        lambda values: pd.Series(pd.Categorical(values, ordered=True)),
        lambda values: pl.Series(values, dtype=pl.Enum(["big"])),
        lambda values: dictionary(values, ["big"], ordered=True),
    ],
)
def test_new_rows_may_lack_the_category_that_fills_them(make):
    table = as_table({"size": make(["big", None])})
    filler = {"size": np.array(["big", "small"], object)}
    assert as_table(table.filled(filler, as_table(birds()).schema)).levels("size") == ("small", "big")
    assert as_table(table.filled(filler)).levels("size") == ("big", "small")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_type_gives_way_to_values_that_it_cannot_hold(frame):
    table = as_table(frame({"whole": [1, None], "flag": [True, None], "empty": [None, None], "few": [1, None]}))
    new = {
        "whole": np.array([1, 1.5]),
        "flag": np.array([1, 0.25]),
        "empty": np.array(["a", "b"], object),
        "few": np.array([1, "3+"], object),
    }
    for result in table.filled(new), table.schema.build(new):
        assert_array_equal(as_table(result).select(["whole", "flag"]).numbers(), [[1, 1], [1.5, 0.25]])
        assert as_table(result).levels("empty") == ("a", "b") and as_table(result).levels("few")[1] == "3+"


def test_a_filled_arrow_table_still_converts_to_pandas():
    table = pa.table(pd.DataFrame({"n": pd.array([1, None])}, index=["a", "b"]))
    filled = as_table(table).filled({"n": np.array([1, 1.5])})
    assert_same(filled.to_pandas(), pd.DataFrame({"n": [1, 1.5]}, index=["a", "b"]))


def test_a_frame_matched_by_position_comes_back_as_that_frame():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [np.nan, 3.0]}, index=["x", "y"])
    filled = as_table(MATRIX[:, :2]).schema.match(frame).filled({1: np.array([5.0, 3.0])})
    assert_same(filled, frame.fillna(5.0))


def test_records_and_narwhals_frames_come_back():
    records = np.array([(1.5, 2.0)], [("a", float), ("b", float)])
    columns = {name: records[name] for name in "ab"}
    assert_same(as_table(records).schema.build(columns), records)
    assert_same(as_table(nw.from_native(pl.DataFrame(columns))).schema.build(columns), pl.DataFrame(columns))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column named 'a'"),
        (pa.record_batch([[1], [2]], names=["a", "a"]), "more than one column named 'a'"),
        (pa.record_batch({"day": [datetime.date(2020, 1, 1)]}), "'day' holds dates"),
        (pa.record_batch({"a": [[1, 2]]}), "'a' holds lists"),
        (pa.table({"a": [1.0, np.inf]}), "'a', row 1 is infinite"),
        (pa.table({"a": [1]}).slice(1), "no rows"),
        (pa.table({"a": [1]}).to_reader(), "read_all"),
        ({"a": pd.Series([1, 2]), "b": pd.Series([2, 1], index=[1, 0])}, "'b' has the row labels of column 'a'"),
    ],
)
def test_bad_input_is_named(data, message):
    with pytest.raises((TypeError, ValueError), match=f"^x .*{message}"):
        as_table(data, "x")
