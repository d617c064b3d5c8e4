"""How a training file was read. A model keeps this, and reads later files by it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from schemas.datasets import Reading, UploadOptions
from services.readers.cells import MISSING
from services.readers.names import find_columns, fold, unique_names
from services.readers.spelling import Convention


class ColumnFormat(BaseModel):
    """How one column was written."""

    name: str
    type: Literal["number", "date", "text"]
    is_id: bool = False
    convention: Convention | None = None  # None if its dates showed no order
    is_mixed: bool = False  # whether it had cells of both conventions
    separators: str = ""  # those that stood between its digits
    unit: str = ""
    is_whole: bool | None = False  # None for a model of format 1, which didn't keep this
    is_large: bool = False  # whether it reached 1,000
    is_binary: bool = False  # whether it held only 0 and 1
    has_na_code: bool = False  # whether NA was a value, as it is among the codes of countries


class TableFormat(BaseModel):
    reading: Reading
    options: UploadOptions = UploadOptions()  # only those that the user gave
    columns: list[ColumnFormat]
    headings: list[str] | None = None  # the file's own names, if `column_names` replaced them

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def missing_values(self) -> list[str]:
        return missing_words(self.options)


@dataclass(frozen=True)
class Expected:
    """What a model expects of a table."""

    format: TableFormat
    needed: Collection[str]

    @cached_property
    def _known(self) -> set[str]:
        return set(map(fold, [*self.format.names, *(self.format.headings or ())]))

    def count_names(self, row: Iterable[str | None]) -> int:
        """How many of the training file's columns a row names."""
        return len(self._known & {fold(cell) for cell in row if cell})

    def renamed(self, names: list[str]) -> list[str]:
        """If these are the headings of the training file, the names that `column_names` gave them."""
        headings = self.format.headings
        if not headings or (names != headings and None not in find_columns(self.needed, names)):
            return names
        given = dict(zip(find_columns(headings, names), self.format.names, strict=True))
        return unique_names([given.get(name, name) for name in names])[0]


def missing_words(options: UploadOptions) -> list[str]:
    return list(MISSING if options.missing_values is None else options.missing_values)


def without_na(missing: list[str]) -> list[str]:
    return [word for word in missing if word != "na"]
