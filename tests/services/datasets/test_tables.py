"""A table as people save it reads like the clean one, or is refused with the option that settles it."""

import csv
import gzip
import io
from datetime import date, time, timedelta

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from schemas.errors import InvalidInput, TooLarge
from schemas.limits import Limits
from tests.services.datasets.files import read, zipped

NAMES = ["price", "city", "sold", "day", "note"]
ROWS = [
    [
        None if i == 7 else 1000.5 + 731.25 * i,
        ["Zürich", "Málaga", "Köln"][i % 3],
        "yes" if i % 4 else "no",
        date(2024, 1, 1) + timedelta(days=5 * i),
        f'a "good" one, number {i}; très bien',
    ]
    for i in range(40)
]
EXPECTED = {name: [row[i] for row in ROWS] for i, name in enumerate(NAMES)}


def written(rows=ROWS, header=NAMES, number=str, day=str, missing="", cell=str, **dialect):
    def text(value):
        if value is None:
            return missing
        return cell(number(value) if isinstance(value, float) else day(value) if isinstance(value, date) else value)

    writer = csv.writer(file := io.StringIO(), **{"lineterminator": "\n"} | dialect)
    writer.writerows([header] * bool(header) + [list(map(text, row)) for row in rows])
    return file.getvalue()


def workbook(sheets, top=0, left=0):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd.mm.yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(top + number, left, row)
    return file.getvalue()


def parquet(columns):
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def values(table):
    return {name: (cells.dt.date() if cells.dtype == pl.Datetime else cells).to_list() for name, cells in table.items()}


CLEAN = written()
SAME = {
    "clean": CLEAN,
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": written(lineterminator="\r\n"),
    "CR": written(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "semicolons": written(delimiter=";"),
    "decimal commas": written(delimiter=";", number=lambda value: str(value).replace(".", ",")),
    "points for thousands": written(delimiter=";", number=german),
    "commas for thousands": written(number="{:,}".format),
    "spaces for thousands": written(delimiter=";", number=lambda value: german(value).replace(".", "\u202f")),
    "currency": written(number="${:,.2f}".format),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "padded": written(cell=" {}  ".format, header=[f" {name} " for name in NAMES]),
    "note for Excel": "sep=;\n" + written(delimiter=";"),
    "title": "Sales in 2024\n" + CLEAN,
    "title and gap": "Sales in 2024,,,,\nMade on Monday,,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n", 9).replace("\n\n", "\n,,,,\n", 3) + "\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,,,\n",
    **{f"missing {word}": written(missing=word) for word in ("NA", "N/A", "n/a", "?", "NULL", "#N/A", "-")},
    "letter case": CLEAN.replace(",yes,", ",YES,", 3).replace(",no,", ",No,", 2),
    **{
        f"dates {form}": written(day=lambda day, form=form: day.strftime(form))
        for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z")
    },
    "dates as in Unix": written(day=lambda day: day.strftime("%a %b %d 01:00:00 +0100 %Y")),
    "units": written(number="{}kg".format),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"sales/data.csv": CLEAN, "__MACOSX/._data.csv": "x"}),
    "xlsx": workbook({"Sales": [NAMES, *ROWS]}),
    "xlsx with a title": workbook({"About": [["Hello"]], "Sales": [["Sales in 2024"], [], NAMES, *ROWS]}, 2, 1),
    "Parquet": parquet(EXPECTED),
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_gives_the_same_table(form):
    contents, table = read(SAME[form], "DATA.CSV")

    assert values(table) == EXPECTED
    assert [column.type for column in contents.columns] == ["number", "category", "category", "date", "text"]
    assert (contents.rows, contents.columns[0].missing) == (40, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_chinese_is_read_in_its_usual_encodings(encoding):
    reviews = [f"味道很好，送餐也快，第{i}次点了" for i in range(30)]  # noqa: RUF001
    contents, table = read(written([[review, "好评"] for review in reviews], ["评论", "标签"]).encode(encoding))

    assert values(table) == {"评论": reviews, "标签": ["好评"] * 30}
    assert [column.type for column in contents.columns] == ["text", "category"]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("gbk", word) for word in ("男", "北京")),
        *(("cp1252", word) for word in ("Größe", "ação", "Müller", "it’s", "25 °C")),
        ("utf-8", "Rië Lîgä-Naçgüdé"),
    ],
)
@pytest.mark.parametrize("every", [1, 1000])
def test_a_legacy_encoding_is_a_guess_that_shows_a_word_as_it_was_read(encoding, word, every):
    rows = [[str(i * i), "0.25", word if i % every == every // 2 else "x"] for i in range(3000)]
    content = written(rows, ["a", "b", "c"]).encode(encoding)

    guessed, as_guessed = read(content, types={"c": "category"})
    stated, as_stated = read(content, types={"c": "category"}, encoding=encoding)

    assert (set(as_stated["c"]) - {"x"}, stated.warnings) == ({word}, [])
    if encoding == "utf-8":
        assert (values(as_guessed), guessed.warnings) == (values(as_stated), [])
    else:
        (warning,) = guessed.warnings
        assert (warning.code, guessed.reading.encoding in warning.detail) == ("guessed_encoding", True)
        assert warning.detail.partition("gives '")[2].partition("';")[0] in as_guessed["c"][every // 2]


def test_every_line_is_a_row_or_is_counted():
    for form in ("title and gap", "empty rows", "total"):
        contents, _ = read(SAME[form])

        assert 1 + contents.rows + contents.skipped_rows == SAME[form].count("\n")
        assert contents.warnings[0].code == "skipped_rows"


def test_a_table_without_a_header_gets_numbered_columns():
    _, table = read(written(header=None))

    assert values(table) == {f"column_{i}": cells for i, cells in enumerate(EXPECTED.values(), start=1)}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("weight\n1.5\n2\n3\n", {"weight": [1.5, 2, 3]}),
        ("sep=,\n1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("a,b\n#DIV/0!,x\n1,y\n2,x\n3,y\n", {"a": [None, 1, 2, 3], "b": ["x", "y", "x", "y"]}),
        ("1.5\n2\n3\n", {"column_1": [1.5, 2, 3]}),
        ("note\nfine, thanks\nbad\nso so\n", {"note": ["fine, thanks", "bad", "so so"]}),
        ('a,b\n1,"two\nlines"\n2,"x ""y"""\n', {"a": [1, 2], "b": ["two\nlines", 'x "y"']}),
        ("code,x\n007,1\n7,2\n", {"code": ["007", "7"], "x": [1, 2]}),
        ("x,x,\n1,2,3\n", {"x": [1], "x_2": [2], "column_3": [3]}),
        ("in,2000,2005,2010\nx,1,5,2\ny,3,4,9\n", {"in": ["x", "y"], "2000": [1, 3], "2005": [5, 4], "2010": [2, 9]}),
        (
            'a\tb\n"so, he said\t1\nno\t2\n"yes" it is\t3\n',
            {"a": ['"so, he said', "no", '"yes" it is'], "b": [1, 2, 3]},
        ),
        ("area,x\n5 m²,1\n0,2\n7.5 m²,3\n", {"area": [5, 0, 7.5], "x": [1, 2, 3]}),
        ("^a.*$,*\n1,2\n", {"^a.*$": [1], "*": [2]}),
    ],
)
def test_small_and_odd_tables(content, expected):
    assert values(read(content)[1]) == expected


@pytest.mark.parametrize(
    ("content", "words", "options", "column"),
    [
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", "day_first", {"day_first": True}, [date(2024, 2, 1), date(2024, 4, 3)]),
        ("a;b\n1.234;1\n2.500;2\n", "decimal", {"decimal": ","}, [1234, 2500]),
        ("a,b\n" + "1,1\n" * 9 + "none yet,1\n", "missing_values", {"missing_values": ["none yet"]}, [1] * 9 + [None]),
        ("a,b\nkg,m\n1,2\n3,4\n5,6\n", "header", {"header": 1}, [1, 3, 5]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, words, options, column):
    with pytest.raises(InvalidInput, match=f"`{words}`"):
        read(content)

    assert values(read(content, **options)[1])["a"] == column


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n" + "1,2\n" * 5 + "1,2,3\n", {}, "line 7 has 3 cells"),
        ('a,b\n1,"x\ny"\n' + "1,2\n" * 300 + "1,2,3\n", {}, "line 304 has 3 cells"),
        ('a,b\n1,2\n1,"x\ny"\n3,"open\n4,z', {}, "quote in line 5"),
        ('a,b\n1,"open\n2,x\n3,y\n', {}, "quote in line 2"),
        ('a\tb\n1\t"open\nline\n3\ty\n', {}, "quote in line 2"),
        ("a,b\n" + "500,1\n" * 9 + "3 million,1\n", {}, "line 11 has '3 million'"),
        ('{"a": 1, "b": 2}\n' * 9 + '{"a": 1', {}, "line 10 is not valid JSON"),
        (CLEAN, {"types": {"prize": "number"}}, "price"),
        (CLEAN, {"types": {"city": "number"}}, "line 2 has 'Zürich'"),
        (CLEAN, {"column_names": ["a"]}, "5 columns"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"image_size": 8}, "doesn't apply"),
        (SAME["xlsx"], {"sheet": "Sale"}, "Sales"),
        (SAME["Parquet"][:-20], {}, "damaged"),
        (parquet({"a": [[1], [2]]}), {}, "flatten"),
    ],
    ids=range(17),
)
def test_a_bad_table_is_explained(content, options, words):
    with pytest.raises(InvalidInput, match=words):
        read(content, **options)


def test_a_time_of_day_reads_as_it_does_from_a_workbook():
    times = [time(hour, 2 * hour) for hour in range(24)]
    expected = read(workbook({"Times": [["at", "x"], *([at, 1] for at in times)]}))[1]["at"].to_list()

    for form in ("%H:%M", "%I:%M:%S %p"):
        assert read(written([[at.strftime(form), "1"] for at in times], ["at", "x"]))[1]["at"].to_list() == expected
    assert read("slot,x\n" + "08:00,1\n12:30,2\n" * 20)[0].columns[0].type == "category"


@pytest.mark.parametrize(
    "content", ["a,b\n-999.0,-999\n1.5,2\n", parquet({"a": [-999.0, 1.5], "b": [-999, 2]})], ids=len
)
def test_a_number_that_stands_for_a_gap_does_so_in_any_form(content):
    assert values(read(content, missing_values=["-999"])[1]) == {"a": [None, 1.5], "b": [None, 2]}


def test_given_names_say_how_many_columns_there_are():
    assert values(read("1,2,\n3,4,\n", column_names=list("abc"))[1]) == {"a": [1, 3], "b": [2, 4], "c": [None, None]}


def test_a_packed_table_is_refused_by_its_unpacked_size():
    for packed in (gzip.compress(b"1,2\n" * 10**6), zipped({"a.csv": "1,2\n" * 10**6})):
        with pytest.raises(TooLarge, match="MAX_DATASET_BYTES"):
            read(packed, limits=Limits(max_dataset_bytes=2**21))


def test_ids_are_told_from_quantities_and_categories():
    rows = [[str(i), f"{i * 7919:x}-{i}", str(5000 + i), str(i * i), "ab"[i % 2]] for i in range(1, 60)]
    contents, _ = read(written(rows, ["", "key", "CustomerID", "square", "group"]))

    assert [column.type for column in contents.columns] == ["id", "id", "id", "number", "category"]
    assert read(parquet({"x": [1, 1, 2], "__index_level_0__": [7, 0, 4]}))[0].columns[1].type == "id"


def test_prose_is_a_text_unless_it_is_called_a_table():
    prose = "First, a line.\r\nThen one without.\r\n\r\nAnd, at last, a third.\r\n" * 9

    assert read(prose, "book.txt")[1] == prose.replace("\r\n", "\n")
    assert read(CLEAN, "export.txt")[0].kind == "table"
    assert read(CLEAN, kind="text")[1] == CLEAN


@given(
    numbers=st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=20),
    words=st.text(st.sampled_from('ab ,;"\n\t|é'), max_size=8),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_comes_back(numbers, words, delimiter):
    rows = [[number, f"x{words}y"] for number in numbers]

    _, table = read(written(rows, ["n", "w"], delimiter=delimiter), decimal=".", types={"n": "number", "w": "text"})

    assert values(table) == {"n": numbers, "w": [f"x{words}y"] * len(numbers)}
