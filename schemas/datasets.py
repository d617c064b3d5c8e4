"""Datasets."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from schemas.base import Count, Model, Notice, Omittable, Reply, integer, written_as

MAX_CLASSES = 4096  # a confusion matrix of this side is the default limit on numbers
MAX_COLUMNS = 2**15

Label = bool | int | float | str
DatasetId = Annotated[str, Field(min_length=1, max_length=64)]
ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]
ColumnType = Literal["number", "category", "text", "date", "id"]
Split = Literal["train", "validation", "test"]
Side = Annotated[int, *integer(1, 4096)]


class UploadOptions(Model):
    """How to read a file. Whatever is left out is worked out from the file."""

    kind: Omittable[Literal["table", "text"]] = None
    """What a file of plain text is."""
    encoding: Omittable[Annotated[str, Field(max_length=40)]] = None
    """Python's name for it, such as `cp1251`. For an archive of images, that of the names in it."""
    header: Omittable[Annotated[bool | Count, written_as("true, false, or the number of the header's line")]] = None
    """Whether the table has a header, or the number of its line, from 1."""
    column_names: Omittable[Annotated[list[ColumnName], Field(max_length=MAX_COLUMNS)]] = None
    delimiter: Omittable[
        Annotated[str, Field(pattern=r'^[^"\r\n]$'), written_as("one character, not a quote or a line break")]
    ] = None
    decimal: Omittable[Literal[".", ","]] = None
    day_first: Omittable[bool] = None
    """Whether 01/02/2024 is in February."""
    missing_values: Omittable[Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=100)]] = None
    """In place of NA, N/A, ?, NaN, null and #N/A. Letter case doesn't matter, and an empty cell is always missing."""
    sheet: Omittable[Annotated[ColumnName | Count, written_as("a sheet's name, or its number from 1")]] = None
    """A name, or a number from 1. By default the largest."""
    types: Omittable[dict[ColumnName, ColumnType]] = None
    """By column name."""
    image_size: Omittable[
        Annotated[
            Side | Annotated[list[Side], Field(min_length=2, max_length=2)],
            written_as("a number or [height, width], from 1 to 4096"),
        ]
    ] = None
    skip_broken: Omittable[bool] = None
    """Whether to leave out the images that can't be read, rather than refuse them all."""
    class_level: Omittable[Annotated[int, *integer(1, 100)]] = None
    """Which folder names a file's class: 1 for the one that holds it, 2 for the one above that."""
    label_column: Omittable[ColumnName] = None
    """The column that has the images' labels, in a table that comes with them."""


class Reading(Reply):
    """How a file was read, by the options given and by what was worked out."""

    format: Literal["delimited", "workbook", "parquet", "json", "documents", "text", "images", "arrays"]
    encoding: Omittable[str] = None
    delimiter: Omittable[str] = None
    """Left out for a single column. A space stands for any run of spaces and tabs."""
    header: Omittable[Literal[False] | int] = None
    """The header's line, from 1, or false if there is none."""
    decimal: Omittable[Literal[".", ","]] = None
    """The decimal mark of most columns. Each of `columns` has its own."""
    sheet: Omittable[str] = None


class Column(Reply):
    name: str
    type: ColumnType
    missing: int
    distinct: int
    decimal: Omittable[Literal[","]] = None
    unit: Omittable[str] = None
    """What stood beside its numbers, such as `$` or `kg`."""
    day_first: Omittable[bool] = None


class Contents(Reply):
    """What a file holds, and how it was read."""

    kind: Literal["table", "images", "array", "text"]
    rows: int
    """A text's rows are its lines."""
    shape: Omittable[list[int]] = None
    """Of one image or sample, channels first."""
    dtype: Omittable[str] = None
    low: Omittable[float] = None
    """The smallest input value."""
    high: Omittable[float] = None
    integers: Omittable[bool] = None
    """Whether every input is a whole number, as an embedding needs."""
    characters: Omittable[int] = None
    columns: Omittable[list[Column]] = None
    preview: Omittable[list[list[str | None]]] = None
    """A table's first rows, or a text's first lines, as they were read."""
    target: Omittable[str] = None
    """The column that jobs predict unless they name another, in a built-in table or a folder of texts."""
    target_shape: list[int] | None = None
    """Of one sample's target: [] for one label or number. Null when there is none, or the job chooses it."""
    classes: list[Label] | None = None
    """The distinct labels; null when the targets are quantities."""
    possible_classes: Omittable[list[Label]] = None
    """The distinct targets, when they are taken for quantities but a job could name them as classes."""
    skipped_rows: int = 0
    """Lines or files that hold no data: titles, empty rows, totals. `warnings` says which."""
    splits: Omittable[dict[Split, int]] = None
    """The rows in each, if the files came in folders such as `train` and `val`."""
    reading: Omittable[Reading] = None
    """Left out for the built-in datasets, and for those uploaded before version 0.2."""
    options: UploadOptions = UploadOptions()
    """The options given, and those worked out."""
    warnings: list[Notice] = Field(default_factory=list)

    def labels(self) -> list[Label] | None:
        """The classes, for a job that classifies."""
        return self.classes or self.possible_classes


class _Identity(Reply):
    id: str
    name: str
    builtin: bool
    created_at: datetime


class Dataset(Contents, _Identity):
    """A dataset, and how it was read."""
