"""Totals and notes are no rows, and rows that resemble them are."""

import numpy as np
import pytest

from tests.services.datasets.files import read
from tests.services.datasets.test_tables import values
from tests.services.readers.test_layouts import TREES, codes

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
        "sex,n,flag\n" + "Male,120,\nFemale,131,p\nTotal,251,\n" * 3,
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
