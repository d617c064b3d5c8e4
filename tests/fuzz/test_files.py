"""A damaged file of any kind is either refused, or read and then trained on."""

import gzip
import io
import re
import struct
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from tests.fuzz.damage import EDGES, damaged
from tests.fuzz.uploads import getting_through, take_in
from tests.live import npz
from tests.services.datasets.files import tarred, zipped

X, Y = np.arange(48, dtype=np.uint8).reshape(4, 3, 4), np.array([0, 1, 0, 1], np.uint8)
TABLE = "a,b,c\n" + "1.5,x,2024-01-02\n2,y,2024-03-04\n" * 3


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def npy(array):
    return written(lambda file: np.save(file, array))


def image(kind, mode="RGB"):
    return written(lambda file: Image.fromarray(X[0]).convert(mode).save(file, kind))


def workbook(file):
    with xlsxwriter.Workbook(file) as book:
        book.set_properties({"created": date(2024, 1, 1)})
        sheet = book.add_worksheet()
        for row, cells in enumerate([["a", "b", "c"], [1.5, "x", True], [2, "y", "=1/0"], [3, "x", False]]):
            sheet.write_row(row, 0, cells)


def members(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def damaged_inside(files, pieces=EDGES):
    """A sound zip with one damaged member. Damage to the zip itself seldom gets past its checksums."""
    return st.sampled_from(sorted(files)).flatmap(
        lambda name: damaged(st.just(files[name]), pieces).map(lambda content: zipped(files | {name: content}))
    )


@getting_through(read=0.1, trained=0.05)
@given(damaged(st.sampled_from([idx(X), gzip.compress(idx(X), mtime=0)])), st.none() | damaged(st.just(idx(Y))))
def test_idx(content, labels):
    take_in(content, labels=labels)
    take_in(idx(X), labels=labels)


HEADER_PIECES = [*EDGES, b"(", b",", b"'", b"True", b"<U0", b"|O", b"<f16", b"(0,)", b"[('a','u1')]", b"L", b"{"]


@pytest.mark.filterwarnings("ignore:Reading `.npy`")  # a header as Python 2 wrote it
@getting_through(read=0.02, trained=0.02)
@given(damaged_inside({"x.npy": npy(X), "y.npy": npy(np.array(list("abab")))}, HEADER_PIECES))
def test_npy_headers(content):
    take_in(content)


@getting_through(read=0.1, trained=0.05)
@given(st.sampled_from([6, 4, 2, 1]), st.data())
def test_arrays_of_any_type_and_value(rows, data):
    dtypes = st.sampled_from([bool, np.uint8, np.uint16, np.int64, np.float16]) | arrays.scalar_dtypes()
    dtypes |= arrays.unicode_string_dtypes(max_len=2) | arrays.byte_string_dtypes(max_len=2)
    x, y = (data.draw(arrays.arrays(dtypes, st.sampled_from([(rows,), (rows, 2), (rows, 1, 2)]))) for _ in "xy")
    take_in(npz(x=x, y=np.arange(rows) % 2), "data.npz")
    take_in(npz(x=np.arange(rows), y=y), "data.npz")

    dataset = take_in(npz(x=x, y=y), "data.npz")

    if dataset:
        assert (dataset.rows, dataset.low, dataset.high) == (rows, float(x.min()), float(x.max()))


@getting_through(read=1, trained=1)
@pytest.mark.parametrize("y", [Y, Y == 1, X[:, 0] > 20], ids=["labels", "flags", "several flags"])
def test_booleans(y):
    take_in(npz(x=X > 20, y=y))


IMAGES = {
    f"{folder}/{kind}.{kind}": image(kind, mode)
    for folder, mode in (("猫", "RGB"), ("b", "L"))
    for kind in ("png", "jpeg", "gif", "bmp", "tiff", "webp", "ppm")
}
ARCHIVES = [
    npz(x=X, y=Y),
    zipped({"a/1.png": image("png"), "猫/2.png": image("png")}),
    zipped({"table.csv": TABLE}),
    gzip.compress(TABLE.encode(), mtime=0),
    tarred({"a/1.png": image("png"), "b/2.png": image("png")}),
    zipped({"1.png": image("png"), "2.png": image("png"), "labels.csv": "file,label\n1.png,a\n2.png,b\n"}, 0),
    tarred({"a/1.txt": b"fine day", "b/2.txt": b"bad day"}),
]


@getting_through(read=0.05, trained=0.05)
@given(damaged(st.sampled_from(ARCHIVES)))
def test_archives(content):
    take_in(content)


@getting_through(read=0.5, trained=0.5)
@given(damaged_inside(IMAGES))
def test_images(content):
    take_in(content)
    if dataset := take_in(content, skip_broken=True):  # a header may claim more pixels than the limit allows
        assert dataset.rows >= len(IMAGES) - 1


SHEET_PIECES = [*EDGES, b"XFD1048576", b"A0", b't="s"', b't="d"', b't="e"', b"<c>", b"</row>", b"&#0;", b"1e999"]
WORKBOOK = members(written(workbook))


@getting_through(read=0.2, trained=0.2)
@given(damaged_inside({name: part for name, part in WORKBOOK.items() if "theme" not in name}, SHEET_PIECES))
def test_workbooks(content):
    take_in(content, "book.xlsx")


COLUMNS = {
    "number": [1.5, float("nan"), float("inf"), None],
    "large": [2**63 - 1, -(2**63), 0, 1],
    "decimal": [Decimal("1.10"), None, Decimal(0), Decimal(10**30)],
    "date": [date.min, date.max, None, date(2024, 1, 1)],
    "moment": [datetime.fromisoformat("2024-01-01T00:00Z")] * 4,
    "time": [time.min, time.max, None, None],
    "span": [timedelta(1), timedelta(-1), None, timedelta(0)],
    "nothing": [None] * 4,
    "flag": [True, False, None, True],
    " ": ["a", "", " b\0", None],
    "^.*$": pl.Series(["a", "b", "a", None], dtype=pl.Categorical),
    "*": [[1], [], None, [2]],
}
parquets = st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3).map(
    lambda names: written(pl.DataFrame({name: COLUMNS[name] for name in names}).write_parquet)
)


@getting_through(read=0.5, trained=0.1)
@given(parquets)
def test_parquet_columns_of_any_type(content):
    dataset = take_in(content, "table.parquet")

    assert (dataset and dataset.rows) == (None if "*" in pl.read_parquet_schema(content) else 4)


def without_sheets(parts):
    return zipped(parts | {"xl/workbook.xml": re.sub(rb"<sheets>.*</sheets>", b"", parts["xl/workbook.xml"])})


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        pytest.param(gzip.compress(b"a,b\n1,2\n" + zipped({}), 0), None, id="a gzip file that ends like a zip"),
        pytest.param(zipped({"a/1.png": image("png"), "~~~": ""}).replace(b"~~~", b"\0~~"), 1, id="a nameless member"),
        pytest.param(without_sheets(WORKBOOK), None, id="a workbook without sheets"),
    ],
)
def test_what_once_crashed(content, rows):
    assert getattr(take_in(content, "upload"), "rows", None) == rows


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms")])
def test_a_date_that_stands_for_infinity_is_missing(dtype):
    end = 2**31 - 1 if dtype == pl.Date else 2**63 - 1  # as databases write it
    table = pl.DataFrame({"until": pl.Series([end, -end, 0]).cast(dtype), "y": [1, 2, 1]})

    dataset = take_in(written(table.write_parquet), "table.parquet")

    assert [row[0] for row in dataset.preview] == [None, None, "1970-01-01"]
