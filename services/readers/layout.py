"""Where the table is in a grid: its header, its rows of data, and its columns."""

import re

import polars as pl

from schemas.base import Notice, listed
from schemas.datasets import Reading, UploadOptions
from schemas.errors import InvalidInput
from services.readers.grid import Grid, RawTable, Row
from services.readers.headers import find_header
from services.readers.names import unique_names
from services.readers.notes import count_notes
from services.readers.table_format import Expected
from services.readers.totals import find_totals, says_total

_SAMPLE_ROWS = 200


def _usual_width(grid: Grid) -> int:
    """How many cells most rows have."""
    assert grid.widths is not None
    return int(grid.widths.head(_SAMPLE_ROWS).mode().sort()[-1])


def _filled_cells(grid: Grid) -> pl.Series:
    return grid.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()


def _without_decoration(grid: Grid, is_spaced: bool) -> Grid:
    """Drop empty rows, rules such as -----, Markdown's fences, the end-of-file mark of DOS, and comments."""
    cells, first, counts = grid.cells, grid.cells.to_series(0), _filled_cells(grid)
    found = (counts == 0) | ((counts == 1) & first.str.contains("^(```|\x1a$)")).fill_null(False)
    maybe_rules = first.str.contains("^:?[-=_]{3,}:?$").arg_true()
    rules = cells[maybe_rules].select(pl.all_horizontal(pl.all().str.contains("^:?[-=_]+:?$").fill_null(True)))
    found = found.scatter(maybe_rules, rules.to_series())

    is_marked = first.str.contains("^#" if is_spaced else "^(#( |$)|sep=.?$)").fill_null(False)
    if cells.width > 1 and is_marked.any() and (others := ~(is_marked | found)).any():
        are_wide = counts.filter(others).head(_SAMPLE_ROWS) > 1
        is_lone = (counts == 1) & (2 * are_wide.sum() > len(are_wide))
        has_other_width = grid.widths is not None and grid.widths != _usual_width(grid.keep(others))
        found |= is_marked & (is_lone | has_other_width)
    return grid.keep(~found)


def _rows_of_data(grid: Grid, header: Row | None, missing: list[str]) -> Grid:
    """Drop the rows that repeat the header, and the totals."""
    if header and len(grid):
        repeats = pl.all_horizontal(pl.nth(i).eq_missing(name) for i, name in enumerate(header[:20]))
        grid = grid.keep(grid.cells.select(~repeats).to_series())
    if totals := find_totals(grid, missing):
        grid = grid.keep(pl.repeat(True, len(grid), eager=True).scatter(totals, False))
    if not len(grid):
        raise InvalidInput("the table has a header but no rows; add some, or set `header` to false", "/file")
    return grid


def _has_row_names(body: Grid, header_width: int, delimiter: str | None) -> bool:
    """Whether each row starts with a name that has no heading, as R writes them."""
    assert body.widths is not None
    if header_width < 2 or body.cells.width <= header_width or not (body.widths == header_width + 1).all():
        return False
    first = body.cells.to_series(0)
    if not body.cells.to_series(header_width).count() or first.has_nulls() or first.n_unique() < len(first):
        return False
    if delimiter == ",":  # an unquoted comma in each row would look the same
        return len(first) > 2 and (first == pl.int_range(1, len(first) + 1, eager=True).cast(pl.String)).all()
    return not first.str.contains(r"^-?\d*[.,]\d+$").any()


def _headings(
    header: Row, width: int, body: Grid, delimiter: str | None, has_names: bool
) -> tuple[Row, int, list[Notice]]:
    """The cells of a header of this width, each above its own column, and how many cells a row must have."""
    # numpy and many instruments write the header as a comment. "# of rooms" is a name.
    header = (header[0] and re.sub(r"^#(?=\w)" if delimiter == " " else r"^# (?!of )", "", header[0]), *header[1:])
    if _has_row_names(body, width, delimiter):
        detail = "each row has one cell more than the header, so its first cell was taken for the row's name"
        return (None, *header[:-1]), width + 1, [Notice(code="row_names", detail=detail)]
    if delimiter == " " and (cells := _usual_width(body)) < width:  # a name of two words
        if not has_names:
            detail = f"the header has {width} words, but the rows have {cells} cells; name them in `column_names`"
            raise InvalidInput(detail, "/file")
        return header[:cells] + (None,) * (len(header) - cells), cells, []
    return header, width, []


def _check_widths(body: Grid, width: int, is_spaced: bool) -> list[Notice]:
    """Refuse rows that spill over the header, and say which are short."""
    assert body.widths is not None
    spills = body.widths > body.cells.width
    for column in body.cells[:, width:]:
        spills |= column.is_not_null()
    if len(rows := spills.arg_true()):
        raise InvalidInput(
            f"line {body.lines[rows[0]]:,} has {body.widths[rows[0]]} cells, but the table has {width} columns; put "
            "quotes around a cell that holds the delimiter, or set `delimiter`",
            "/file",
        )
    short = body.lines.filter(body.widths < width)
    if len(short) and is_spaced:  # nothing shows which cell is missing
        raise InvalidInput(f"line {short[0]:,} has under {width} cells; write NA for a missing one", "/file")
    detail = f"rows that end early have their last cells missing: {len(short):,}, in line {listed(short)}"
    return [Notice(code="short_rows", detail=detail)] if len(short) else []


def _names(
    written: Row, has_header: bool, options: UploadOptions, expected: Expected | None
) -> tuple[list[str], list[Notice]]:
    """The columns' names. A model remembers those that its training file was given in `column_names`."""
    names, warnings = unique_names(written, options.column_names)
    if expected is None or options.column_names:
        return names, warnings
    trained = expected.format
    if not has_header and trained.reading.header is False:
        return unique_names([*trained.names, *names[len(trained.names) :]][: len(names)])
    return expected.renamed(names), warnings


def _find_columns(
    grid: Grid, header_row: int | None, body: Grid, reading: Reading, options: UploadOptions, expected: Expected | None
) -> tuple[dict[int, str | None], list[Notice]]:
    """The heading of each of the table's columns, by its position in the grid."""
    written: Row = (None,) * grid.cells.width if header_row is None else grid.cells.row(header_row)
    width, warnings = None, list[Notice]()
    if grid.widths is not None and header_row is not None:
        has_names = bool(options.column_names or (expected and expected.format.options.column_names))
        written, width, warnings = _headings(written, grid.widths[header_row], body, reading.delimiter, has_names)
    used = [i for i, column in enumerate(body.cells) if written[i] or column.count()]
    if grid.widths is not None:
        warnings += _check_widths(body, min(width or _usual_width(body), used[-1] + 1), reading.delimiter == " ")
    if header_row is None:  # columns go by their places, so an empty one keeps its own
        start = used[0] if grid.widths is None else 0
        wanted = start + len(options.column_names) if options.column_names else grid.cells.width if expected else 0
        used = list(range(start, max(used[-1] + 1, min(wanted, grid.cells.width))))
    return {position: written[position] for position in used}, warnings


def _row_warnings(skipped: pl.Series, body: Grid, is_upload: bool) -> list[Notice]:
    warnings = []
    if len(skipped):
        detail = f"skipped as empty, or as a title, note or total: line {listed(skipped)} ({len(skipped):,} in all)"
        warnings.append(Notice(code="skipped_rows", detail=detail))
    if is_upload and says_total(body.cells.row(-1)) and not any(map(says_total, body.cells[-21:-1].rows())):
        detail = f"line {body.lines[-1]:,} is called a total, but was kept as a row, since its numbers are no sums"
        warnings.append(Notice(code="total_kept", detail=detail))
    return warnings


def find_table(whole: Grid, reading: Reading, options: UploadOptions, expected: Expected | None) -> RawTable:
    grid = _without_decoration(whole, reading.delimiter == " ") if len(whole) and whole.cells.width else None
    if not grid:
        raise InvalidInput("the file is empty; send one with rows", "/file")
    last_lines = whole.between(max(len(whole) - _SAMPLE_ROWS, 0), len(whole))
    grid = grid.between(0, len(grid) - count_notes(grid, set(last_lines.lines.filter(_filled_cells(last_lines) == 0))))

    header_row, first_data_row = find_header(grid, options, expected)
    header = None if header_row is None else grid.cells.row(header_row)
    missing = [*(options.missing_values or ()), *(expected.format.missing_values if expected else ())]
    body = _rows_of_data(grid.between(first_data_row, len(grid)), header, missing)
    headings, warnings = _find_columns(grid, header_row, body, reading, options, expected)
    names, renamings = _names(written := tuple(headings.values()), header is not None, options, expected)

    header_line = header_row is not None and grid.lines[header_row]
    skipped = whole.lines.filter(~whole.lines.is_in(body.lines.implode()) & (whole.lines != int(header_line)))
    return RawTable(
        columns={name: body.column(position) for name, position in zip(names, headings, strict=True)},
        lines=body.lines,
        reading=reading.model_copy(update={"header": header_line}),
        skipped_rows=len(skipped),
        warnings=warnings + _row_warnings(skipped, body, is_upload=expected is None) + renamings,
        headings=unique_names(written)[0] if header and options.column_names else None,
    )
