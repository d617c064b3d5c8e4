"""What version 0.1 stored, in today's form. It kept each column's spelling, but not how the file was read."""

import re
from typing import Any

import polars as pl

from schemas.datasets import Dataset, Reading, UploadOptions
from services.readers.cells import Table
from services.readers.table_format import ColumnFormat, TableFormat


def _column(name: str, kind: str, spelling: dict[str, Any], largest: float, is_whole: bool | None) -> ColumnFormat:
    if kind == "date":
        order = {True: "day", False: "month", None: None}[spelling.get("day_first")]
        return ColumnFormat.model_validate({"name": name, "type": kind, "convention": order, "separators": "./- "})
    if kind != "number":
        return ColumnFormat(name=name, type="text")
    mark = spelling.get("decimal") or "."
    return ColumnFormat(
        name=name,
        type="number",
        convention=mark,
        separators=".," if largest >= 1000 else mark,  # large numbers may have had thousands separators
        unit=spelling.get("unit") or "",
        is_whole=is_whole,
        is_large=largest >= 1000,
    )


def dataset_format(dataset: Dataset, table: Table) -> TableFormat:
    columns = []
    for column in dataset.columns or []:
        values = table[column.name]
        kind = "number" if values.dtype.is_numeric() else "date" if values.dtype == pl.Datetime else "text"
        largest = float(values.abs().max() or 0) if kind == "number" else 0  # type: ignore[arg-type]
        is_whole = kind == "number" and bool((values == values.floor()).all())
        written = _column(column.name, kind, column.model_dump(), largest, is_whole)
        columns.append(written.model_copy(update={"is_id": column.type == "id"}))
    options = dataset.options
    found = options.model_dump(include={"encoding", "delimiter", "header", "sheet"})
    reading = Reading(format="delimited" if options.delimiter else "workbook" if options.sheet else "parquet", **found)
    return TableFormat(reading=reading, options=options.model_copy(update={"header": None}), columns=columns)


def upgrade_card(card: dict[str, Any]) -> dict[str, Any]:
    """A model's card."""
    inputs, outputs = card["inputs"], card["outputs"]
    if "features" not in inputs:
        return card | {"format": 2}
    columns = {}
    for feature in inputs["features"]:
        written = feature.get("written_as") or feature
        mean, std = abs(feature.get("mean", 0)), feature.get("std", 0)
        columns[feature["name"]] = _column(feature["name"], written["type"], written, mean + 3 * std, None)
    has_commas = any(column.convention == "," for column in columns.values())
    is_number = not any(isinstance(label, str) for label in outputs["classes"] or [])
    spelling = {"decimal": "," if has_commas else "."}
    columns[outputs["target"]] = _column(outputs["target"], "number" if is_number else "text", spelling, 1000, False)

    reading = Reading(format="delimited")
    # A file that had no header: its columns go by their places.
    if all(re.fullmatch(r"column_\d{1,5}", name) for name in columns):
        names = (f"column_{place}" for place in range(1, max(int(name[7:]) for name in columns) + 1))
        columns = {name: columns.get(name) or ColumnFormat(name=name, type="text") for name in names}
        reading = Reading(format="delimited", header=False)
    options = UploadOptions(missing_values=inputs["missing_values"])
    table_format = TableFormat(reading=reading, options=options, columns=list(columns.values()))
    return card | {"format": 2, "inputs": inputs | {"table_format": table_format.model_dump()}}
