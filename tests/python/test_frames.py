"""A value has the same key and score in a frame as in a file."""

import datetime
import json
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas
import polars
import psctl
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import TEST_FILE, assert_printed, command

pytestmark = pytest.mark.filterwarnings("ignore::psctl.DataWarning")

NOON = datetime.datetime(2024, 1, 5, 12, 0, 9, 500000)
LONG = "a text that is too long to lie inside a view"
UUID = uuid.UUID(int=0xABC << 100)
TEXTS = [
    *["a", "Zürich", LONG, "true", "false", "7", "-3", "0.5", "1.5", "-12.50", "0.0000001", "90"],
    *[str(2**64 - 1), str(2**53 + 1), str(-(10**40)), str(UUID), "1200"],
    *["2024-01-05", "2024-01-05 12:00:09.5", "1969-12-31 23:59:59.75"],
]
JOB = {
    "data": {"label": "y"},
    "features": [{"columns": "x", "kind": "sparse", "separator": "|"}],
    "phases": [{"model": {"type": "lr"}}],
}

# Columns, with the cells that a CSV file would have for them.
ARROW_CASES = {
    "string": (pa.array(["a", None, " Zürich ", "NA", "a|7"]), ["a", "", "Zürich", "", "a|7"]),
    "large": (pa.array([b"a", None, b"7"], pa.large_binary()), ["a", "", "7"]),
    "view": (pa.array([LONG, None, "a"], pa.string_view()), [LONG, "", "a"]),
    "fixed": (pa.array([b"a", None, b"7"], pa.binary(1)), ["a", "", "7"]),
    "bool": (pa.array([True, None, False]), ["true", "", "false"]),
    "null": (pa.nulls(2), ["", ""]),
    **{f"int{n}": (pa.array([7, None, -3], f"int{n}"), ["7", "", "-3"]) for n in (8, 16, 32, 64)},
    **{f"uint{n}": (pa.array([7, None, 90], f"uint{n}"), ["7", "", "90"]) for n in (8, 16, 32)},
    "uint64": (pa.array([2**64 - 1, 7], pa.uint64()), [str(2**64 - 1), "7"]),
    **{
        f"float{n}": (pa.array(np.array([7, np.nan, 0.5], f"float{n}")), ["7", "", "0.5"])
        for n in (16, 32, 64)
    },
    **{
        kind.__name__: (
            pa.array([Decimal(7), None, Decimal("-12.5")], kind(8, 2)),
            ["7", "", "-12.50"],
        )
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    },
    "huge decimal": (pa.array([Decimal(-(10**40))], pa.decimal256(50, 3)), [str(-(10**40))]),
    "tiny decimal": (pa.array([Decimal("1e-7")], pa.decimal128(9, 7)), ["0.0000001"]),
    "small decimal": (pa.array([Decimal("0.5")], pa.decimal128(1, 1)), ["0.5"]),
    "uuid": (pa.array([UUID.bytes, None], pa.uuid()), [str(UUID), ""]),
    "date32": (pa.array([NOON.date(), None], pa.date32()), ["2024-01-05", ""]),
    "date64": (pa.array([NOON.date(), None], pa.date64()), ["2024-01-05", ""]),
    **{
        f"time {unit}": (pa.array([NOON], pa.timestamp(unit, "Asia/Tokyo")), [str(NOON)])
        for unit in ("ms", "us", "ns")
    },
    "before 1970": (pa.array([-250], pa.timestamp("ms")), ["1969-12-31 23:59:59.75"]),
    "duration": (pa.array([1500, None, 90000], pa.duration("ms")), ["1.5", "", "90"]),
    "dictionary": (pa.array(["7", None, "a", "7"]).dictionary_encode(), ["7", "", "a", "7"]),
    **{
        kind.__name__: (
            pa.array([[7, -3], None, [], [90, None]], kind(pa.int8())),
            ["7|-3", "", "", "90"],
        )
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    },
    "fixed list": (pa.array([[7, -3], [90, 7]], pa.list_(pa.int8(), 2)), ["7|-3", "90|7"]),
}
PANDAS_CASES = {
    "ints with NaN": (pandas.Series([7, None, -3]), ["7", "", "-3"]),
    "nullable": (pandas.Series([2**53 + 1, None], dtype="Int64"), [str(2**53 + 1), ""]),
    "category": (pandas.Series([90, None, 7], dtype="category"), ["90", "", "7"]),
    "boolean": (pandas.Series([True, None], dtype="boolean"), ["true", ""]),
    "time": (pandas.Series([NOON, None]), [str(NOON), ""]),
    "lists": (pandas.Series([np.array(["a", "7"]), None]), ["a|7", ""]),
    "mixed": (
        pandas.Series([7, "a", np.nan, None, pandas.NA, True, 7.0, ["a", 7], -(10**40)]),
        ["7", "a", "", "", "", "true", "7", "a|7", str(-(10**40))],
    ),
}
POLARS_CASES = {
    "string": (polars.Series([LONG, None, "a"]), [LONG, "", "a"]),
    "categorical": (polars.Series([LONG, None, "a"], dtype=polars.Categorical), [LONG, "", "a"]),
    "enum": (polars.Series(["7", None, "a"], dtype=polars.Enum(["a", "7"])), ["7", "", "a"]),
    "lists": (polars.Series([[LONG, "a"], None, ["7"]]), [f"{LONG}|a", "", "7"]),
    "time": (polars.Series([NOON, None]), [str(NOON), ""]),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Each of TEXTS has a score of its own, so a wrong key shows."""
    rows = [(text, i % 23 <= n) for i in range(200) for n, text in enumerate(TEXTS)]
    directory = tmp_path_factory.mktemp("texts")
    pandas.DataFrame(rows, columns=["x", "y"]).to_csv(directory / "rows.csv", index=False)
    loaded = psctl.load(psctl.train(JOB, directory / "rows.csv", output=directory / "run"))
    assert len(set(loaded.predict({"x": [*TEXTS, "unknown"]}))) == len(TEXTS) + 1
    return loaded


def assert_like_cells(model, frame, cells):
    scores = model.predict(frame)
    pandas.DataFrame({"x": cells, "other": 1}).to_csv("cells.csv", index=False)
    assert_printed(scores, model.path, "cells.csv")
    return scores


@pytest.mark.parametrize("name", ARROW_CASES)
def test_arrow_types(model, name):
    column, cells = ARROW_CASES[name]
    table = pa.table({"x": column})
    scores = assert_like_cells(model, table, cells)
    assert np.array_equal(model.predict(table.slice(1)), scores[1:])
    if "list_view" not in name:
        pyarrow.parquet.write_table(table, "rows.parquet")
        assert_printed(scores, model.path, "rows.parquet")


@pytest.mark.parametrize(
    ("library", "name"),
    [*((pandas, name) for name in PANDAS_CASES), *((polars, name) for name in POLARS_CASES)],
)
def test_the_types_of_pandas_and_polars(model, library, name):
    column, cells = (PANDAS_CASES if library is pandas else POLARS_CASES)[name]
    frame = library.DataFrame({"x": column, "y": [i % 2 for i in range(len(cells))]})
    scores = assert_like_cells(model, frame, cells)
    psctl.train(JOB, frame, output="run")
    assert_printed(scores, model.path, "run/frames")


def test_a_polars_column_of_no_type(model):
    assert_like_cells(model, polars.DataFrame({"x": [None, None]}), ["", ""])


def test_a_named_index_is_a_column(model):
    frame = pandas.DataFrame({"X": ["a", "7"], 3: [object(), 1j], "z": [2, 1]})
    assert_like_cells(model, frame.set_index(["z", "X"]), ["a", "7"])
    assert_like_cells(model, pandas.DataFrame(index=pandas.RangeIndex(7, 8, name="x")), ["7"])


@pytest.mark.parametrize("seed", range(3))
def test_nested_columns_in_any_slices_and_chunks(seed):
    random = np.random.default_rng(seed)

    def maybe(value):
        return None if random.random() < 0.15 else value

    def some(make):
        return maybe([make() for _ in range(random.integers(4))])

    def number():
        return maybe(int(random.integers(9)))

    rows = [
        {
            "y": int(random.integers(2)),
            "user": maybe({"age": number(), "geo": maybe({"zip": 1, "city": f"c{number()}"})}),
            "seen": some(lambda: maybe({"at": 0.5, "id": number()})),
            "counts": maybe([{"key": f"k{i}", "value": number()} for i in range(number() or 0)]),
        }
        for _ in range(3000)
    ]
    schema = pa.Table.from_pylist(rows).schema
    schema = schema.set(3, pa.field("counts", pa.map_(pa.string(), pa.int32())))
    whole = pa.Table.from_pylist(rows, schema)
    cuts = sorted([7, 7, 3000, *random.integers(7, 3000, 3)])
    table = pa.concat_tables(whole[a:b] for a, b in zip(cuts, cuts[1:], strict=False))
    columns = ["user.age", "user.geo.city", "seen.id", "counts.key", "counts.value"]
    job = JOB | {"features": [{"columns": columns, "kind": "sparse"}]}
    model = psctl.load(psctl.train(job, table, output="run"))

    # JSON Lines reach the features without Arrow.
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[7:]))
    for each in (table, table.to_reader(100), polars.from_arrow(table), pandas.DataFrame(rows[7:])):
        assert_printed(model.predict(each), "run", "rows.jsonl")
    assert_printed(model.predict(table), "run", "run/frames")


def test_every_library_gives_the_scores_of_the_command(exported):
    model = psctl.load(exported)
    frame = pandas.read_csv(TEST_FILE)
    table = pa.table(frame)
    for each in (frame, polars.read_csv(TEST_FILE), table, table.to_pydict()):
        assert_printed(model.predict(each), exported, TEST_FILE)
    assert model.predict(frame[:0]).shape == (0,)


def test_embeddings_equal_those_of_the_command(model, exported):
    ids = [f"u{i}" for i in range(5000)]
    printed = command("embeddings", exported, "--feature", "user", stdin="\n".join(ids))
    rows = np.array([line.split(",")[1:] for line in printed.splitlines()[1:]], np.float32)
    for given in (ids, np.array(ids), pandas.Series(ids, dtype="category"), polars.Series(ids)):
        found = psctl.load(exported).embeddings("user", given)
        assert np.array_equal(np.column_stack(found), rows)
    assert 0 < found.known.sum() < len(ids)

    typed = model.embeddings("x", pandas.Series([7, None, -3]))
    assert typed.known.tolist() == [True, False, True]
    assert np.array_equal(typed.weights, model.embeddings("x", ["7", "NA", "-3"]).weights)
    assert psctl.load(exported).embeddings("price.bin", [28]).known.all()
    assert psctl.load(exported).embeddings("user", []).vectors.shape == (0, 8)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"xx": [1]}, 'frame: no column is named "x"; .*"xx"'),
        ({"x": [7.0] * 2000 + [2.0**53]}, 'frame: row 2001: column "x": .* may have been rounded'),
        ({"x": [[[1]]]}, 'column "x" has the type list of lists, which psctl cannot use'),
        ({"x": [datetime.time(1)]}, "has the type time of day"),
        ({"x": [{"a": 1}]}, 'name its fields, such as "x.a"'),
        ({"x": "abc"}, "column 'x': expected a list of values, not a str"),
        ({"x": [1], "X": [1, 2]}, "from 1 to 2 rows"),
        (pandas.DataFrame([[1, 2]], columns=["x", "x"]), 'columns 1 and 2 are both named "x"'),
        (polars.Series("x", [1]), "a column, not a table"),
        ({"x": pa.DictionaryArray.from_arrays([5], ["a"], safe=False)}, "category 5 is not among"),
    ],
)
def test_bad_frames(model, frame, message):
    with pytest.raises(psctl.Error, match=message):
        model.predict(frame)


def test_a_failing_stream(model):
    def batches():
        yield pa.record_batch({"x": ["a"]})
        raise OSError("the source has gone")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.string()}), batches())
    with pytest.raises(psctl.Error, match="the source has gone"):
        model.predict(reader)


def test_scoring_releases_the_frame(model):
    before = pa.total_allocated_bytes()
    model.predict({"x": list(range(10000))})
    model.embeddings("x", list(range(10000)))
    assert pa.total_allocated_bytes() == before


def test_bad_ids(model):
    for feature, ids, message in [
        ("xx", [1], 'no sparse feature is named "xx"'),
        ("x", "abc", "expected a list of values"),
        ("x", [[1]], "expected a text, number or time"),
        ("x", [1, 2.0**60], "ids: row 2: .* may have been rounded"),
    ]:
        with pytest.raises(psctl.Error, match=message):
            model.embeddings(feature, ids)
