"""Workbooks, as a grid."""

from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from schemas.base import Notice, brief, listed, suggest
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.readers.grid import Grid, check_size
from services.readers.names import find_column


def _choose(book: CalamineWorkbook, wanted: str | int | None, usual: str | None) -> tuple[CalamineSheet, list[Notice]]:
    """The sheet that is `wanted`; else the `usual` one, if the workbook has it; else the largest that isn't hidden."""
    about = {sheet.name: sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet}
    if not (names := list(about)):
        raise InvalidInput("the workbook has no sheets; save it again", "/file")
    if wanted is not None:
        name = (
            names[wanted - 1] if isinstance(wanted, int) and wanted <= len(names) else find_column(str(wanted), names)
        )
        if name is None:
            raise InvalidInput(f"there is no sheet {brief(wanted)}. {suggest(str(wanted), names)}", "/options/sheet")
        names = [name]
    elif usual and (name := find_column(usual, names)):
        names = [name]
    chosen, best, filled = None, (False, -1), []
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        filled += [name] * bool(sheet.height)
        if (rank := (about[name].visible == SheetVisibleEnum.Visible, sheet.height * sheet.width)) > best:
            chosen, best = sheet, rank
    assert chosen is not None
    others = [name for name in filled if name != chosen.name]
    detail = f"only the largest sheet, {brief(chosen.name)}, was read; `sheet` chooses one of {listed(others)}"
    return chosen, [Notice(code="other_sheets", detail=detail)] if others else []


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """A cell that is merged with those below it gives each of its rows its value."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def read_sheet(
    file: IO[bytes], wanted: str | int | None, usual: str | None, limits: Limits
) -> tuple[Grid, str, list[Notice]]:
    """A sheet's cells and name."""
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, warnings = _choose(book, wanted, usual)
            check_size(sheet.total_height + 1, sheet.total_width + 1, limits)
            return Grid.of(_rows(sheet)), sheet.name, warnings
    except CalamineError as error:
        reason = brief(str(error).partition("\n")[0])
        raise InvalidInput(
            f"the workbook can't be read ({reason}); save it again, without a password", "/file"
        ) from None
