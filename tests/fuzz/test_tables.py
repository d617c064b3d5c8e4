"""However odd a table's layout and cells are, it is either refused or every row is accounted for."""

import csv
import io
import json

from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.damage import damaged
from tests.fuzz.uploads import getting_through, take_in

KINDS = [
    ["0", "1", "2", "3", "-7", "007", "1e5", "1e99", "1e400", "-0", "9" * 20, "inf", "NaN"],
    ["1.5", "1,5", "1.234", "1,234", "1.234,5", "1 234", "(7)", "7-", "−1", ".", "١٢", "\uff11", "²"],
    ["$1", "$-2.50", "3 €", "4 kg", "5%", "6 °C", "USD 7", "8元", "1 (", "2 $"],
    ["2024-01-02", "01/02/2024", "13/02/24", "2024-02-30", "0000-01-01", "9999-12-31 23:59:59-99:99", "20240102"],
    ["Mar 3rd, 2024", "3-Mar-24", "2024年1月2日", "1.2.2024 1:30 PM", "2024-01-02T03:04:05.678Z", "2024-01", "12:30"],
    ["yes", "No", "YES", "a", "A", "true", "ß", "ẞ", "猫", "=1+1", "<b>", "^.*$", "*", "line", "width", "found"],
    ["a long sentence of words", "two\nlines", 'a "quote"', "这是一句很长的话", "a,b;c|d\te", "\u2028", "x" * 1200],
    ["", " ", "NA", "?", "null", "-", "---", "# note", "Total", "id", "column_1", "Unnamed: 0", "sep=;", "\ufeff"],
]
any_cell = st.sampled_from([cell for kind in KINDS for cell in kind]) | st.text(max_size=4)


@st.composite
def grids(draw):
    """Columns that each keep to a few cells of one kind; then stray cells, and stray rows of any length."""
    palettes = st.sampled_from(KINDS).flatmap(lambda kind: st.lists(st.sampled_from(kind), min_size=1, max_size=4))
    columns, random = draw(st.lists(palettes | st.none(), min_size=1, max_size=5)), draw(st.randoms())
    rows = [
        [random.choice(palette) if palette else str(row) for palette in columns]
        for row in range(draw(st.sampled_from([0, 1, 2, 3, 6, 30])))
    ]
    if draw(st.booleans()):
        rows.insert(0, [draw(st.just(f"c{i}") | any_cell) for i in range(len(columns))])
    for cell in draw(st.lists(any_cell, max_size=2 * bool(rows))):
        random.choice(rows)[random.randrange(len(columns))] = cell
    for stray in draw(st.lists(st.lists(any_cell, max_size=len(columns) + 1), max_size=2)):
        rows.insert(random.choice([0, len(rows), random.randint(0, len(rows))]), stray)
    return rows


def as_csv(rows, delimiter=","):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(rows)
    return file.getvalue()


OPTIONS = {
    "header": st.booleans() | st.integers(1, 4),
    "decimal": st.sampled_from(".,"),
    "day_first": st.booleans(),
    "missing_values": st.lists(any_cell.map(lambda cell: cell[:100]), max_size=2),
    "column_names": st.lists(any_cell.map(lambda cell: cell[:100] or " "), min_size=1, max_size=3),
    "types": st.dictionaries(
        st.sampled_from(["c0", "c1", "column_1"]), st.sampled_from(["number", "category", "text", "date", "id"])
    ),
}
options = st.lists(st.sampled_from(list(OPTIONS)), max_size=2).flatmap(
    lambda names: st.fixed_dictionaries({name: OPTIONS[name] for name in names})
)


@getting_through(read=0.2, trained=0.05)
@given(grids(), st.sampled_from(",;\t|"), options)
def test_every_row_is_data_or_the_header_or_counted_as_skipped(rows, delimiter, options):
    dataset = take_in(as_csv(rows, delimiter), "table.csv", delimiter=delimiter, encoding="utf_8", **options)

    if dataset:
        assert dataset.rows + dataset.skipped_rows + bool(dataset.options.header) == len(rows)
        assert len({column.name for column in dataset.columns}) == len(dataset.columns)


PIECES = [
    b'"',
    b'""',
    b",",
    b";",
    b"\t",
    b" ",
    b"\n",
    b"\r",
    b"\0",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"sep=",
    b"# ",
    b"\\",
]
encoded = st.builds(
    lambda rows, delimiter, encoding: as_csv(rows, delimiter).encode(encoding, "replace"),
    grids(),
    st.sampled_from(",;\t| "),
    st.sampled_from(["utf_8", "utf_16", "gb18030", "cp1252"]),
)
hints = st.sampled_from(
    [{}] * 8
    + [{"encoding": name} for name in ("utf_16", "utf_7", "hex", "idna", "punycode", "undefined")]
    + [{"delimiter": delimiter} for delimiter in " \0\\猫"]
)


@getting_through(read=0.2, trained=0.05)
@given(encoded | damaged(encoded, PIECES), st.sampled_from(["table.csv", "text.txt"]), hints)
def test_damaged_text_in_an_unknown_dialect(content, name, hints):
    take_in(content, name, **hints)


JSON = [
    json.dumps([{"a": n / 2, "b": {"c": "xy"[n % 2]}, "d": bool(n % 2)} for n in range(6)], indent=1).encode(),
    "".join(json.dumps({"a": n, "when": f"2024-01-0{n + 1}", "y": n % 2}) + "\n" for n in range(6)).encode(),
    json.dumps({"columns": ["a", "y"], "data": [[n, n % 2] for n in range(6)]}).encode(),
]


@getting_through(read=0.05, trained=0.05)
@given(damaged(st.sampled_from(JSON), [b"null", b"1e999", b"[]", b"{}", b'""', b"9" * 400, b"NaN", b"1", b" "]))
def test_damaged_json(content):
    take_in(content, "rows.json")
