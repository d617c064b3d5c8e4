"""Finding the table in a file: its delimiter, quotes and header, and the rows that hold no data."""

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


BODY = "land,a,b\nash,120,2.5\nelm,345,4.25\nfir,56,6\noak,78,1.5\n"
DATA = {"land": TREES[:4], "a": [120, 345, 56, 78], "b": [2.5, 4.25, 6, 1.5]}


@pytest.mark.parametrize(
    "footer",
    [
        "\nSource: the forest office\n",
        "Source: the forest office\n",
        "Source: the forest office,,\n",
        ",,\nFigures are provisional,,\n* estimated,,\n",
        "\nSource: the forest office, annual report, page 7, table 2\n",
        "\nQuelle: Forstamt, 2024\n",
        "数据来源\uff1a林业局\n",
        "\nAvailable flags:,,\np,provisional,\ne,estimated,\n",
        "\n1,Estimated value,\n2,Break in series,\n",
        "\nhttps://example.org/trees,,\n",
        "Generated 2024-01-05 10:00,,\n",
        "Source: the office, a survey, 2023\n",
        "© the office, 2024\n",
        "\x1a\n",
        "Total,600,14\n",
        "Yhteensä,599,14.25\nKeskiarvo,149.75,3.56\n",
        "(4 rows)\n",
        "```\n",
        "All of these figures were counted in the spring,,\n",
        "Total,599,14.25\n",
        "Total,,\n",
        ",599,14.25\n",
        ",599,\n",
        "Yhteensä,599,14.25\n",
        "All lands,599,14.25\n",
        "Gesamt,599,3.56\n",
        "Total,599,14.3\n",
        "Total,599,14.25\nAverage,149.75,3.56\n\nSource: the forest office\n",
    ],
)
def test_totals_and_notes_are_no_rows(footer):
    contents, table = read(BODY + footer)

    assert values(table) == DATA
    assert (contents.skipped_rows, codes(contents)) == (footer.count("\n"), ["skipped_rows"])


@pytest.mark.parametrize(
    "last",
    [
        "Total,91,3.5",
        "Total S.A.,91,3.5",
        "Sum Ting,590,1",
        "yew,,",
        "Old Yew,,",
        "Old Yew",
        "\nyew,3,4",
        "Yew: a life,3,4",
    ],
)
def test_a_last_row_that_only_resembles_one_is_data(last):
    assert read(BODY + last)[0].rows == 5


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n25,50\n50,100\n75,150\n",
        "customer,x\na,1201\nb,3452\nc,4653\n",
        "customer,x\nb,1201\nTotal SA,1201\n",
        "text,label\ngood film,pos\nbad film,neg\nso so,neg\n*sigh*,neg\nNote: fine,pos\n",
        "age,label\nunknown,pos\n" + "(a) young,pos\n(b) old,neg\n" * 10,
        "text\ngood film\nbad movie\n*sigh* bad\n",
        "k,v\na,100p\na,101\nb,105\n",
        "x,y\n7.25,1234\n7.25,1234\n",
        "size,y\n" + "".join(f"{2**power},{power % 2}\n" for power in range(12)),
        "sex,n\n" + "Male,120\nFemale,131\nTotal,251\n" * 3,
        "text,label\nfine by me,a\nnot so good at all,b\nthe very best one yet,a\nNote: I liked it a lot,\n",
    ],
)
def test_sums_and_notes_by_chance_are_data(content):
    assert read(content)[0].rows == content.count("\n") - 1


@pytest.mark.parametrize("rows", [8, 150, 3000])
@pytest.mark.parametrize("spell", ["{:.2f}".format, "${:,.2f}".format, lambda x: f"{x:.2f} €".replace(".", ",")])
def test_a_sum_without_a_label_is_known_at_any_size_and_in_any_spelling(rows, spell):
    prices = np.random.default_rng(rows).uniform(10, 900, rows)  # the sum is of the prices before they were rounded
    lines = [f"2024-01-02;{spell(price)};{row % 5}" for row, price in enumerate(prices)]

    contents, _ = read("\n".join(["day;price;stars", *lines, f";{spell(prices.sum())};"]))

    assert (contents.rows, contents.skipped_rows) == (rows, 1)


def test_subtotals_and_a_total_at_the_top_are_no_rows():
    header, *rows = BODY.splitlines()
    grouped = [*rows[:2], "Subtotal,465,6.75", *rows[2:], "Subtotal,134,7.5", "Grand total,599,14.25"]

    unlabelled = [*rows[:2], "A Ergebnis,465,6.75", *rows[2:], "B Ergebnis,134,7.5", "Gesamtergebnis,599,14.25"]

    for lines in (grouped, unlabelled, ["Total,599,14.25", *rows]):
        assert values(read("\n".join([header, *lines]))[1]) == DATA


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        ([100, -999, 310, 160, 231], "Total,801"),
        (["33.3%"] * 3, "Total,100%"),
        ([1200, 3400, 5100, 1600, 2300], "Total,13700"),
        ([100, "..", 310, 160, 231], "Total,850"),
        ([812, -235, 317, 960, -41, 733], "Saldo,2546"),
    ],
)
def test_a_total_allows_for_gaps_rounding_and_signs(cells, last):
    content = "c,a\n" + "".join(f"{tree},{cell}\n" for tree, cell in zip(TREES, cells, strict=False)) + last

    assert read(content, missing_values=["-999"])[0].rows == len(cells)


def test_a_row_called_total_that_is_kept_is_told():
    assert codes(read(BODY + "Total,91,3.5")[0]) == ["total_kept"]


def test_a_note_with_more_cells_than_a_long_table_is_still_a_note():
    assert read("a,b\n" + "1,x\n" * 300 + "\nSource: the office, annual report, page 7\n")[0].rows == 300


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
