"""What a column's cells are taken for when a table is uploaded."""

from datetime import date

import pytest

from schemas.errors import InvalidInput
from tests.services.datasets.files import read
from tests.services.datasets.test_tables import parquet, values, workbook


def column(name, cells, delimiter="\t", **options):
    """The column's type and values, and the upload's warnings."""
    lines = [f"{cell}{delimiter}{'ab'[row % 2]}" for row, cell in enumerate(cells)]
    contents, table = read("\n".join([f"{name}{delimiter}y", *lines]), **options)
    return contents.columns[0].type, values(table)[name], [warning.code for warning in contents.warnings]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["38.8K", "1.2M", "950", "3B", "4k"], [38_800, 1_200_000, 950, 3e9, 4000]),
        (["38.8K", "7K"], [38_800, 7000]),
        (["$1.5M", "($2K)", "$7"], [1_500_000, -2000, 7]),
        (["£1.2m", "£850k"], [1_200_000, 850_000]),
        (["1.2万", "3亿"], [12_000, 3e8]),
        (["1,5K", "2,25M"], [1500, 2_250_000]),
        (["300 K", "273.15 K"], [300, 273.15]),
        (["5m", "7.5m"], [5, 7.5]),
        (["1 234,567", "2 500,125"], [1234.567, 2500.125]),
        (["1,23,456.5", "12,34,567"], [123_456.5, 1_234_567]),
        (["5", ":", "..", "7"], [5, None, None, 7]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert column("amount", cells) == ("number", expected, [])


@pytest.mark.parametrize(
    "cells", [["1A", "2B", "1B", "3K"], ["1B", "2B", "3B", "1B"], ["5 s", "7 d", "5 s", "2 d"], ["3M", "6M", "12M"]]
)
def test_digits_and_letters_may_be_codes(cells):
    assert column("seat", cells)[:2] == ("category", cells)


@pytest.mark.parametrize("flag", [" p", " ep", "e", "*", " (r)", "[3]", "†", "¹"])
def test_a_flag_beside_a_number_is_dropped_and_told(flag):
    cells = [f"{100 + row}{flag * (row % 5 == 0)}" for row in range(30)]

    assert column("yield", cells) == ("number", list(range(100, 130)), ["flagged_numbers"])


@pytest.mark.parametrize("form", ["<{}", "{}+", "*{}", "{} B", "{} million", "{}x", "{} (about)"])
def test_numbers_with_other_words_are_refused_rather_than_taken_for_ids(form):
    cells = [form.format(100 + row) if row % 5 == 0 else 100 + row for row in range(30)]

    with pytest.raises(InvalidInput, match=r"line 2 .*`types`"):
        column("yield", cells)
    assert column("yield", cells, types={"yield": "category"})[0] == "category"


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", [20230101, 20231231], [date(2023, 1, 1), date(2023, 12, 31)]),
        (
            "x",
            ["1970Q1", "1970-Q4", "Q2 1971", "1972 q3"],
            [date(1970, 1, 1), date(1970, 10, 1), date(1971, 4, 1), date(1972, 7, 1)],
        ),
        ("x", ["2020M01", "2020M11"], [date(2020, 1, 1), date(2020, 11, 1)]),
        ("x", ["03/2024", "11/2023"], [date(2024, 3, 1), date(2023, 11, 1)]),
        ("month", [202301, 202312], [date(2023, 1, 1), date(2023, 12, 1)]),
        ("OrderDate", [45292, 45351], [date(2024, 1, 1), date(2024, 2, 29)]),
        ("x", ["2024-01-05", "2024-01-06", 45292], [date(2024, 1, 5), date(2024, 1, 6), date(2024, 1, 1)]),
    ],
)
def test_dates_that_look_like_other_things(name, cells, expected):
    assert column(name, cells) == ("date", expected, [])
    if all(isinstance(cell, int) for cell in cells):
        for stored in (parquet({name: cells}), workbook({"a": [[name], *([cell] for cell in cells)]})):
            assert values(read(stored)[1]) == {name: expected}


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("salary", [45292, 45351]),
        ("sales_to_date", [45000, 52000]),
        ("shipped", [20000, 31000]),
        ("x", [20230101, 20231399]),
        ("candidate", [45292, 51000]),
    ],
)
def test_numbers_that_could_be_dates_stay_numbers(name, cells):
    assert column(name, cells) == ("number", cells, [])


def test_a_serial_date_under_any_name_can_be_called_one():
    assert column("sold", range(45292, 45302))[::2] == ("number", ["may_be_dates"])
    assert column("sold", [45292], types={"sold": "date"})[1] == [date(2024, 1, 1)]


@pytest.mark.parametrize("cell", ["-999,0", "-999,00 €", "-999", "−999,0"])
@pytest.mark.parametrize("marker", ["-999", "-999,0", "-999.0"])
def test_a_number_that_stands_for_a_gap_does_so_under_either_mark(cell, marker):
    assert column("x", ["1,5", cell, "2"], ";", missing_values=[marker])[1] == [1.5, None, 2]


def test_na_is_a_code_among_codes_and_else_a_gap():
    regions = ["NA", "EU", "AS", "NA", "AF"]

    assert column("region", regions) == ("category", regions, ["na_is_a_code"])
    assert column("metal", ["Na", "Fe", "K", "Mg"])[1] == ["Na", "Fe", "K", "Mg"]
    assert column("region", regions, missing_values=["NA"])[1] == [None, "EU", "AS", None, "AF"]
    assert column("answer", ["NA", "YES", "NO"])[1] == [None, "YES", "NO"]
    assert column("town", ["NA", "Lyon", "Nice"])[1] == [None, "Lyon", "Nice"]


def test_one_column_settles_what_another_leaves_open():
    table = read("a;b;c;d\n1.200;2,5;01/02/2024;25/02/2024\n3.400;1;03/04/2024;01/01/2024\n")[1]

    assert (values(table)["a"], values(table)["c"]) == ([1200, 3400], [date(2024, 2, 1), date(2024, 4, 3)])


def test_a_column_of_both_decimal_marks_is_read_cell_by_cell():
    assert column("x", ["1,5", "2.5"]) == ("number", [1.5, 2.5], ["mixed_spellings"])
    with pytest.raises(InvalidInput, match=r"line 4 has '1\.234'.*`decimal`"):
        column("x", ["1,5", "2.5", "1.234"])
    assert column("x", ["1,5", "2.5", "1.234"], decimal=",")[1] == [1.5, 2.5, 1234]
