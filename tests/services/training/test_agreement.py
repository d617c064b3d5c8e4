"""A row gets one answer: however its file is spelled, wherever it is predicted, and whatever rows stand beside it."""

import csv
import io
import json
import runpy
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import product

import numpy as np
import pytest

from tests.app.cli.conftest import Commands
from tests.services.datasets.test_tables import parquet, workbook
from tests.services.training.test_export import unpack

NUMBERS = {  # by the decimal mark, and what stands between thousands
    "plain": (".", ""),
    "English": (".", ","),
    "Swiss": (".", "'"),
    "comma": (",", ""),
    "German": (",", "."),
    "French": (",", "\xa0"),
}
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%Y%m%d", "%d-%b-%Y", "%B %d, %Y", "serial"]
FORMATS = [",", ";", "\t", "|", " ", "xlsx", "parquet", "json", "jsonl"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "mac_roman"]
TOWNS = ["Zürich", "Genève", "Köln am Rhein"]


def random_rows(random, count):
    """Each column of numbers has its own size and digits, so that some have only ambiguous cells, and some none."""
    kinds = {
        "thousandths": lambda: random.integers(1000, 99_999) / 1000,
        "thousands": lambda: float(random.integers(1000, 999_999)),
        "cents": lambda: random.integers(-99_999, 999_999) / 100,
        "anything": lambda: round(float(10 ** random.uniform(0, 6)), int(random.integers(4))),
    }
    chosen, last_day = random.choice(list(kinds), 3), random.choice([12, 28])
    return [
        {"customer_id": f"00{row}"}
        | {f"x{i}": None if row and random.random() < 0.05 else float(kinds[kind]()) for i, kind in enumerate(chosen)}
        | {"date": date(2023, random.integers(1, 13), 1) + timedelta(int(random.integers(last_day)))}
        | {"town": str(random.choice(TOWNS)), "y": round(float(random.uniform(1, 90)), 3)}
        for row in range(count)
    ]


@dataclass(frozen=True)
class Spelling:
    form: str = ","
    numbers: str = "plain"
    dates: str = DATES[0]
    encoding: str = "utf-8"
    has_header: bool = True
    has_extras: bool = False  # a title, an empty line and a note

    def cell(self, value):
        if isinstance(value, float):
            point, thousands = NUMBERS[self.numbers]
            return f"{value:,}".removesuffix(".0").translate({ord(","): thousands, ord("."): point})
        if isinstance(value, date):
            return str((value - date(1899, 12, 30)).days) if self.dates == "serial" else value.strftime(self.dates)
        return "NA" if value is None else value

    def as_json(self, rows):
        return [{name: self.cell(v) if isinstance(v, date) else v for name, v in row.items()} for row in rows]

    def save(self, rows):
        if self.form == "parquet":
            return parquet({name: [row[name] for row in rows] for name in rows[0]})
        if self.form == "xlsx":
            return workbook({"Data": [list(rows[0]), *(row.values() for row in rows)]})
        if self.form in ("json", "jsonl"):
            records = self.as_json(rows)
            return (json.dumps(records) if self.form == "json" else "\n".join(map(json.dumps, records))).encode()
        lines = [list(rows[0])] * self.has_header + [list(map(self.cell, row.values())) for row in rows]
        if self.has_extras:
            lines = [["Customers"], *lines[:2], [], *lines[2:], [], ["Source: the office"]]
        csv.writer(file := io.StringIO(), delimiter=self.form).writerows(lines)
        return file.getvalue().encode(self.encoding)

    def options(self, rows):
        """All that a reader could need to be told."""
        options = {"day_first": self.dates.startswith("%d")}
        if len(self.form) == 1:
            options |= {"decimal": NUMBERS[self.numbers][0], "encoding": self.encoding}
            options |= {} if self.has_header else {"header": False, "column_names": list(rows[0])}
        return options


def random_spelling(random, form):
    spelling = Spelling(form, *(str(random.choice(choices)) for choices in (list(NUMBERS), DATES, ENCODINGS)))
    return replace(spelling, has_header=random.random() < 0.8, has_extras=random.random() < 0.3)


class Doors:
    """The ways to a model's answer. Each gives the reply, or the refusal's message."""

    def __init__(self, service, job, folder):
        self.service, self.job, self.path = service, job["id"], folder / "rows.csv"
        self.package = runpy.run_path(str(unpack(service, job, folder) / "predict.py"))["model"]

    def _post(self, path, **arguments):
        response = self.service.post(f"/v1/{path}", **arguments)
        assert response.status_code in (200, 201, 422), response.text
        return response.json() if response.is_success else response.json()["detail"]

    def file(self, content, **options):
        return self._post(f"jobs/{self.job}/predict", **as_form(content, options))

    def dataset(self, content, **options):
        dataset = self._post("datasets", **as_form(content, options))
        return (
            None
            if isinstance(dataset, str)
            else self._post(f"jobs/{self.job}/predict", json={"dataset": dataset["id"]})
        )

    def rows(self, rows, **options):
        return self._post(f"jobs/{self.job}/predict", json={"rows": rows, "options": options})

    def command_line(self, content, **options):
        self.path.write_bytes(content)
        return Commands(self.service.base_url).json("predict", self.job, self.path, "--options", json.dumps(options))

    def exported(self, content, **options):
        self.path.write_bytes(content)
        try:
            return self.package.predict(self.path, **options)
        except Exception as refusal:
            return refusal.detail


def as_form(content, options):
    return {"files": {"file": ("rows.csv", content)}, "data": {"options": json.dumps(options)}}


def assert_answers(reply, expected):
    assert not isinstance(reply, str), reply
    np.testing.assert_allclose(reply["predictions"], expected, rtol=1e-4, atol=1e-4)


def assert_right_or_settled(door, samples, options, expected):
    """An answer without options is the right one. A refusal names an option, and with that the answer is right."""
    if isinstance(reply := door(samples), str):
        assert any(f"`{name}`" in reply for name in options), reply
        reply = door(samples, **options)
    assert_answers(reply, expected)


@pytest.fixture(params=list(product(FORMATS, range(2))), ids=str)
def trained(request, service, tmp_path, monkeypatch):
    """A model of a random table in a random spelling, and its answers for that table's true values."""
    form, seed = request.param
    random = np.random.default_rng([FORMATS.index(form), seed])
    rows, spelling = random_rows(random, 30), random_spelling(random, form)
    upload = service.post("/v1/datasets", **as_form(spelling.save(rows), spelling.options(rows)))
    assert upload.is_success, (spelling, upload.text)
    job = service.train(dataset=upload.json()["id"], target="y", network=["linear"], epochs=1)
    monkeypatch.syspath_prepend(tmp_path)
    doors = Doors(service, job, tmp_path)
    return random, rows, spelling, doors, np.array(doors.rows(Spelling().as_json(rows))["predictions"])


def test_a_row_gets_one_answer(trained):
    random, rows, spelling, doors, expected = trained
    assert len(set(expected)) == len(rows)

    for own in (spelling, Spelling()):  # the training file and its plain twin need no options
        content = own.save(rows)
        for door in (doors.file, doors.command_line, doors.exported):
            assert_answers(reply := door(content), expected)
            assert reply["columns"] == {"customer_id": [row["customer_id"] for row in rows]}
            assert [warning["code"] for warning in reply["warnings"]] in ([], ["skipped_rows"])
        assert_answers(doors.dataset(content, **own.options(rows)), expected)

    for form in FORMATS:
        other = replace(random_spelling(random, form), has_header=True, encoding="utf-8")
        if "/" in other.dates and "/" in spelling.dates:  # alone, 01/02/2023 means what it meant in training
            other = replace(other, dates=spelling.dates)
        for picked in (random.permutation(30)[:count] for count in (1, 2, 30)):
            some = [rows[row] for row in picked]
            content, options = other.save(some), other.options(some)
            assert_right_or_settled(doors.file, content, options, expected[picked])
            sent = doors.file(content)
            if isinstance(sent, str):
                assert doors.exported(content) in sent
                assert_answers(doors.exported(content, **options), expected[picked])
            else:
                for reply in filter(None, (doors.exported(content), doors.dataset(content))):
                    assert_answers(reply, expected[picked])
                    assert (reply["lines"], reply["columns"]) == (sent["lines"], sent["columns"])


def test_adding_a_row_never_changes_anothers_answer(trained):
    """Each row has a spelling of its own, so the added ones contradict the first in every way."""
    random, rows, _, doors, _ = trained
    answered = 0
    for form in (",", ";", "\t", "rows"):
        spellings = [random_spelling(random, form) for _ in range(8)]
        spelled = [
            {name: way.cell(cell) for name, cell in row.items()} for way, row in zip(spellings, rows, strict=False)
        ]
        spelled[1:3] = Spelling().as_json(rows[1:3]) if form == "rows" else spelled[1:3]
        for first in range(4):
            groups = [[first], *([first, *random.permutation(8)[:count]] for count in (1, 1, 2, 4))]
            samples = [[spelled[row] for row in group] for group in groups]
            replies = [
                doors.rows(some) if form == "rows" else doors.file(Spelling(form).save(some)) for some in samples
            ]
            answers = [reply["predictions"][0] for reply in replies if not isinstance(reply, str)]
            answered += len(answers)
            # Rows may settle what was ambiguous either way, but an answer that needed no help is final.
            if not isinstance(replies[0], str):
                np.testing.assert_allclose(answers, answers[0], rtol=1e-4, atol=1e-4)
    assert answered > 10
