"""Excel workbooks."""

from pathlib import Path

import fastexcel
import polars as pl

from schemas.base import Notice, brief, listed, suggest
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.datasets.grid import Grid, check_size
from services.preprocessing.features import find_column
from services.preprocessing.spelling import as_text, trimmed


def _choose(book: fastexcel.ExcelReader, wanted: str | int | None) -> tuple[str, list[Notice]]:
    if not (names := book.sheet_names):
        raise InvalidInput("the workbook has no sheets; save it again", "/file")
    if isinstance(wanted, int) and wanted <= len(names):
        return names[wanted - 1], []
    if wanted is not None:
        if (name := find_column(str(wanted), names)) is None:
            raise InvalidInput(f"there is no sheet {brief(wanted)}. {suggest(str(wanted), names)}", "/options/sheet")
        return name, []
    if len(names) == 1:
        return names[0], []
    sheets = (book.load_sheet(name, header_row=None, schema_sample_rows=1) for name in names)
    sizes = {sheet.name: (sheet.visible == "visible", sheet.height * sheet.width) for sheet in sheets}
    largest = max(sizes, key=sizes.__getitem__)
    others = [name for name, (_, size) in sizes.items() if size and name != largest]
    detail = f"only the largest sheet, {brief(largest)}, was read; `sheet` chooses one of {listed(others)}"
    return largest, [Notice(code="other_sheets", detail=detail)] if others else []


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds to nine decimals when it writes a number as text."""
    rounded = text.str.contains(r"^-?(0|[1-9]\d*)(\.\d*[1-9])?$") & (text.cast(pl.Float64, strict=False) != numbers)
    return as_text(numbers).zip_with(rounded.fill_null(False), text)


def read_sheet(path: Path, wanted: str | int | None, limits: Limits) -> tuple[Grid, str, list[Notice]]:
    """A sheet's cells and name."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        name, warnings = _choose(book, wanted)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        check_size(sheet.height, sheet.width, limits)
        text = pl.DataFrame(sheet)
        numbers = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
    except fastexcel.FastExcelError as error:
        reason = brief(str(error).partition("\n")[0])
        raise InvalidInput(
            f"the workbook can't be read ({reason}); save it again, without a password", "/file"
        ) from None
    cells = {f"c{i}": trimmed(_exact(*pair)) for i, pair in enumerate(zip(text, numbers, strict=True))}
    return Grid(pl.DataFrame(cells), pl.int_range(1, len(text) + 1, eager=True)), name, warnings
