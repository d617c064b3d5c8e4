"""Finding the table in a file: its delimiter, quotes and header, in each format."""

import io
import json

import numpy as np
import pytest
import xlsxwriter

from schemas.errors import InvalidInput
from tests.services.datasets.files import read
from tests.services.datasets.test_tables import values, workbook

TREES = ["ash", "elm", "fir", "oak", "yew", "bay"]


def under(header, cell=lambda row, column: f"{(7 * row + 3 * column * column) % 11}.5"):
    width = header.count(",")
    rows = (",".join([tree, *(cell(row, column) for column in range(width))]) for row, tree in enumerate(TREES))
    return "\n".join([header, *rows, ""])


def codes(contents):
    return [warning.code for warning in contents.warnings]


@pytest.mark.parametrize(
    "header",
    [
        "place,1850,1851,1852",
        "place,1990,2000,2010,2015",
        "place,2023,2022,2021",
        "place,2020,2021",
        "place,2020",
        "地区,2021年,2022年,2023年",
        "place,2021Q1,2021Q2",
        "place,2020-01,2020-02,2020-03",
        "place,1/22/20,1/23/20",
        "place,2019/20,2020/21",
        "place,0-4,5-9,10+",
        "sample,400,402,404,406",
        "sample,400.5,402.1,403.8,405.2,406.9,408.3,410,411.6",
        "item,1,2,3",
        "item,0,1",
        "place,2010,2020,2005",
        "place,2015,2020,2015-2020",
        "place,1960 [YR1960],1961 [YR1961]",
        "place,00:00,01:00",
        "place,1 h,2 h,4 h",
    ],
)
def test_numbers_and_dates_may_be_the_names_of_columns(header):
    contents, table = read(under(header))

    assert (list(table), contents.rows, contents.reading.header) == (header.split(","), 6, 1)


@pytest.mark.parametrize("header", [",0,1,2", ",0,1", ",0"])
def test_the_header_that_pandas_writes_for_unnamed_columns(header):
    rows = "".join(f"{row}{',0.5' * header.count(',')}\n" for row in range(3))

    assert list(read(f"{header}\n{rows}")[1]) == ["column_1", *header.split(",")[1:]]


def test_years_head_counts_of_their_own_size():
    assert read("c,2019,2020\nash,1500,3200\nelm,2210,2300\nfir,4100,1900\noak,800,950\n")[0].rows == 4
    assert read("0,1,2\n5.5,a,1\n2.5,b,0\n3.5,a,1\n")[0].rows == 3
    content = under("town,1990,2003,2011", lambda row, column: str(900 + 317 * row + 41 * column * (row + 1) ** column))

    with pytest.raises(InvalidInput, match="`header`"):
        read(content)
    assert read(content, header=True)[0].rows == 6
    assert read(content, header=False)[0].rows == 7


@pytest.mark.parametrize("seed", range(30))
def test_a_first_row_of_data_is_never_taken_for_a_header(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(5, 60), random.integers(1, 7)
    cells = [random.integers(1, 6, shape), random.normal(size=shape).round(2), random.integers(900, 2500, shape)]
    content = "\n".join(",".join(map(str, row)) for row in cells[seed % 3])

    try:
        rows = read(content)[0].rows
    except InvalidInput as refusal:
        rows = "`header`" in refusal.detail and read(content, header=False)[0].rows

    assert rows == shape[0]


def test_a_surveys_two_headers_are_refused_and_either_can_be_chosen():
    content = "Respondent,Do you cycle?,Rank these,\n,Response,Tea,Milk\n"
    content += "".join(f"{9000 + row},Yes,{row % 3},2\n" for row in range(8))

    with pytest.raises(InvalidInput, match=r"lines 1 and 2 .* `header`"):
        read(content)
    for line, names in ((1, ["Respondent", "Do you cycle?", "Rank these"]), (2, ["column_1", "Response", "Tea"])):
        contents, table = read(content, header=line)
        assert (list(table)[:3], contents.rows) == (names, 8)


@pytest.mark.parametrize(
    "headers",
    [
        "c,Men,,Women\n,2019,2020,2019\n",
        "c,a,b,d\n(1),(2),(3),(4)\n",
        "c,a,b,d\n1,2,3,4\n",
        "Price,Open,High,Low\nTicker,X,X,X\nDate,,,\n",
    ],
)
def test_a_header_of_several_rows_is_refused_until_one_is_chosen(headers):
    content = headers + under("a,b,c,d").partition("\n")[2]

    with pytest.raises(InvalidInput, match="`header`"):
        read(content)
    assert read(content, header=1)[0].rows == 6


@pytest.mark.parametrize("delimiter", "\t,;")
def test_a_delimiter_that_splits_the_rows_alike_wins_over_spaces(delimiter):
    rows = [[str(row + 0.5), "" if row == 7 else f"{row + 1} 815", str(100 + row)] for row in range(30)]

    table = read("\n".join(map(delimiter.join, [["body mass", "length", "price"], *rows])))[1]

    assert values(table) == {
        "body mass": [row + 0.5 for row in range(30)],
        "length": [None if row == 7 else 1000 * row + 1815 for row in range(30)],
        "price": list(range(100, 130)),
    }
    assert values(read("a\tb\tc\n" + "1\t2\t3\n" * 30 + "3.5\t\t131\n")[1])["c"][-1] == 131


TABLE = {"mass": [1.5, 2.5, 3.5], "length": [20, 30, 45], "kind": ["a", "b", "a"]}
NUMBERED = dict(zip(["column_1", "column_2", "column_3"], TABLE.values(), strict=True))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("mass length kind\n1.5 20 a\n2.5 30 b\n3.5 45 a\n", TABLE),
        ("  mass  length  kind\n   1.5      20     a\n   2.5\t30     b \n   3.5      45     a\n", TABLE),
        ("mass length kind\n1,5 20 a\n2,5 30 b\n3,5 45 a\n", TABLE),
        ('"mass" "length" "kind"\n1.5 20 "a"\n2.5 30 "b"\n3.5 45 "a"\n', TABLE),
        ("# made by a scale on a windy day\n# mass length kind\n1.5 20 a\n2.5 30 b\n3.5 45 a\n", TABLE),
        ("1.5 20 a\n2.5 30 b\n3.5 45 a\n", NUMBERED),
        ("1 38.5 0\n2 ? 1\n1 37.9 0\n", {"column_1": [1, 2, 1], "column_2": [38.5, None, 37.9], "column_3": [0, 1, 0]}),
        (
            '1.5  20\t"big ash"\n2.5  30\t"elm"\n',
            {"column_1": [1.5, 2.5], "column_2": [20, 30], "column_3": ["big ash", "elm"]},
        ),
        (
            "mass\tlength\tkind\nr1\t1.5\t20\ta\nr2\t2.5\t30\tb\nr3\t3.5\t45\ta\n",
            {"column_1": ["r1", "r2", "r3"]} | TABLE,
        ),
        ('"mass" "length" "kind"\n"1" 1.5 20 "a"\n"2" 2.5 30 "b"\n"3" 3.5 45 "a"\n', {"column_1": [1, 2, 3]} | TABLE),
        ("# mass,length,kind\n# \n1.5,20,a\n# checked, twice\n2.5,30,b\n3.5,45,a\n", TABLE),
    ],
)
def test_spaces_row_names_and_comments(content, expected):
    assert values(read(content, "trees.dat")[1]) == expected


def test_cells_that_spaces_leave_in_doubt_are_refused():
    content = "body mass length\n" + "1.5 20\n2.5 35\n" * 15

    with pytest.raises(InvalidInput, match="`column_names`"):
        read(content, "trees.dat")
    assert list(read(content, "trees.dat", column_names=["body mass", "length"])[1]) == ["body mass", "length"]
    with pytest.raises(InvalidInput, match="line 32 has under 3 cells"):
        read("a b c\n" + "1 2 3\n" * 30 + "1   3\n1 2 3\n", "trees.dat")


@pytest.mark.parametrize(
    "line", ["the quick brown fox {word}", "this is sentence number {number}", "verse {number} is about the {word}"]
)
def test_prose_in_even_lines_is_no_table(line):
    content = "\n".join(line.format(number=number, word=TREES[number % 6]) for number in range(50))

    assert read(content, "book.txt")[0].kind == "text"


@pytest.mark.parametrize("cells", [["5 kg", "7 kg"], ["2024-01-01 10:00", "2024-01-02 11:00"], ["1 234", "2 500"]])
@pytest.mark.parametrize("heading", ["mass", "body mass"])
def test_spaces_within_the_only_column_split_nothing(heading, cells):
    if (heading, cells[0]) != ("body mass", "1 234"):  # which is two columns of numbers to anyone
        assert list(read("\n".join([heading, *cells * 3]))[1]) == [heading]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('n\ttext\n1\t"never mind\n2\t2 of you\n3\ta screen of 15"\n', ['"never mind', "2 of you", 'a screen of 15"']),
        ('n\ttext\n1\t"two\nlines"\n2\t"a ""b"""\n', ["two\nlines", 'a "b"']),
        (
            'n,text\n1,"a 5\\" nail"\n2,"say \\"hi\\", ok"\n3,"C:\\dir\\"\n4,"5\\""\n',
            ['a 5" nail', 'say "hi", ok', "C:\\dir\\", '5"'],
        ),
        ('n,text\n1,"yes" it is\n2,a 5" nail\n3, "padded, too" \n', ['"yes" it is', 'a 5" nail', "padded, too"]),
    ],
)
def test_quotes_as_programs_write_them(content, cells):
    assert values(read(content)[1])["text"] == cells


def test_a_quoted_cell_whose_lines_look_like_rows_is_told():
    contents, _ = read('n,text\n1,"never mind\n2,see you\n3,a screen of 15"\n4,bye\n')

    assert (contents.rows, codes(contents)) == (2, ["doubtful_quotes"])


def test_a_merged_cell_belongs_to_each_of_its_rows():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "Sides")
        sheet.write_row("A2", ["side", "n"])
        sheet.merge_range("A3:A4", "north")
        sheet.merge_range("A5:A6", "south")
        sheet.write_column("B3", [5, 2, 9, 4])

    assert values(read(file.getvalue(), "t.xlsx")[1]) == {
        "side": ["north", "north", "south", "south"],
        "n": [5, 2, 9, 4],
    }


def test_a_workbooks_numbers_stay_themselves_among_text_that_has_decimal_commas():
    content = workbook({"Flats": [["area", "price"], ["61,5", "245.000"], ["48,2", "98.500"], [1.234, 7.125]]})

    assert values(read(content, "t.xlsx")[1]) == {"area": [61.5, 48.2, 1.234], "price": [245_000, 98_500, 7.125]}


RECORDS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
JSON = {
    "records": json.dumps(RECORDS),
    "indented": json.dumps(RECORDS, indent=2),
    "lines": "\r\n".join(map(json.dumps, RECORDS)) + "\r\n\r\n",
    "wrapped": json.dumps({"count": 3, "results": RECORDS}, indent=1),
    "lists by column": json.dumps(TABLE),
    "pandas' columns": json.dumps({name: dict(enumerate(cells)) for name, cells in TABLE.items()}),
    "pandas' index": json.dumps(dict(enumerate(RECORDS))),
    "pandas' split": json.dumps({"columns": list(TABLE), "data": [list(row.values()) for row in RECORDS]}),
    "pandas' named index": json.dumps(dict(zip("xyz", RECORDS, strict=True))),
    "lines of lists": "\n".join(map(json.dumps, [list(TABLE), *(list(row.values()) for row in RECORDS)])),
    "lists by row": json.dumps([list(TABLE), *(list(row.values()) for row in RECORDS)]),
}


@pytest.mark.parametrize("form", JSON)
def test_json_in_its_usual_layouts(form):
    contents, table = read(JSON[form], "rows")

    assert (values(table), contents.reading.format) == (TABLE, "json")


def test_json_objects_may_be_nested_and_lack_keys():
    table = read('{"a": 1.234, "b": {"c": true}}\n{"a": "2,5"}\n', "rows.jsonl")[1]

    assert values(table) == {"a": [1.234, 2.5], "b.c": ["true", None]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("% Trees\n\n@RELATION trees\n@attribute girth numeric\n@data\n1.5\n", "ARFF"),
        ("<html><table><tr><td>1,2</td></tr></table></html>", "HTML"),
        ('// exported\n[{"a": 1}]', "not valid JSON"),
        (b"%PDF-1.7\n1,2\n", "PDF"),
        ('[{"a": [1, 2], "y": 1}]', "'a' holds lists"),
        ('{"a": [{"b": 1}], "c": [{"d": 1}]}', "no table"),
    ],
)
def test_what_is_no_table_is_refused_by_name(content, words):
    with pytest.raises(InvalidInput, match=words):
        read(content, "data")


def test_the_reply_says_how_the_file_was_read():
    contents, _ = read("Flats\n\nArea;Town\n61,5;Genève\n48;Zürich\n".encode("utf-16"))

    expected = {"format": "delimited", "encoding": "utf-16", "delimiter": ";", "header": 3, "decimal": ","}
    assert contents.reading.model_dump() == expected


def test_a_stray_byte_in_utf_8_is_told_with_its_line():
    content = "town,n\nZürich,1\nKöln,2\n".encode() + b"Orl\xe9ans,5\n"

    assert codes(read(content)[0]) == ["guessed_encoding"]
    with pytest.raises(InvalidInput, match="line 4"):
        read(content, encoding="utf-8")
