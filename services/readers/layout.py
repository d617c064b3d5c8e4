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


def _without_decoration(grid: Grid, counts: pl.Series, is_spaced: bool) -> Grid:
    """Drop empty rows, rules such as -----, Markdown's fences, and comments. `counts` are each row's filled cells."""
    cells, first = grid.cells, grid.cells.to_series(0)
    found = counts == 0
    maybe_rules = first.str.contains("^:?[-=_]{3,}:?$").arg_true()
    rules = cells[maybe_rules].select(pl.all_horizontal(pl.all().str.contains("^:?[-=_]+:?$").fill_null(True)))
    found = found.scatter(maybe_rules, rules.to_series()) | ((counts == 1) & first.str.starts_with("```")).fill_null(
        False
    )
    is_marked = first.str.contains("^#" if is_spaced else "^(#( |$)|sep=.?$)").fill_null(False)
    if cells.width > 1 and is_marked.any() and (others := ~(is_marked | found)).any():
        is_short = (counts == 1) & bool((counts.filter(others).head(_SAMPLE_ROWS) > 1).mean() > 0.5)  # type: ignore[operator]
        has_other_width = grid.widths is not None and grid.widths != _usual_width(grid.keep(others))
        found |= is_marked & (is_short | has_other_width)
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


def _check_widths(body: Grid, width: int) -> list[Notice]:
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
    detail = f"rows that end early have their last cells missing: {len(short):,}, in line {listed(short)}"
    return [Notice(code="short_rows", detail=detail)] if len(short) else []


def _without_comment_mark(header: Row, is_spaced: bool) -> Row:
    """numpy and many instruments write the header as a comment. "# of rooms" is a name."""
    return (header[0] and re.sub(r"^#(?=\w)" if is_spaced else r"^# (?!of )", "", header[0]), *header[1:])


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


def find_table(whole: Grid, reading: Reading, options: UploadOptions, expected: Expected | None) -> RawTable:
    if not len(whole) or not whole.cells.width:
        raise InvalidInput("the file is empty; send one with rows", "/file")
    counts, is_spaced = (
        whole.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series(),
        reading.delimiter == " ",
    )
    if not len(grid := _without_decoration(whole, counts, is_spaced)):
        raise InvalidInput("the file is empty; send one with rows", "/file")
    grid = grid.between(0, len(grid) - count_notes(grid, set(whole.lines.filter(counts == 0).tail(1000))))
    header_row, first_data_row = find_header(grid, options, expected)
    header = None if header_row is None else grid.cells.row(header_row)
    missing = [*(options.missing_values or ()), *(expected.format.missing_values if expected else ())]
    body = _rows_of_data(grid.between(first_data_row, len(grid)), header, missing)

    written, warnings = _without_comment_mark(header, is_spaced) if header else (None,) * grid.cells.width, []
    width = None if grid.widths is None else _usual_width(body) if header_row is None else grid.widths[header_row]
    if header and width and _has_row_names(body, width, reading.delimiter):
        written, width = (None, *written[:-1]), width + 1
        detail = "each row has one cell more than the header, so its first cell was taken for the row's name"
        warnings.append(Notice(code="row_names", detail=detail))
    used = [i for i, column in enumerate(body.cells) if written[i] or column.count()]
    if width:
        warnings += _check_widths(body, min(width, used[-1] + 1))
    if header is None:  # columns go by their places, so an empty one keeps its own
        start = used[0] if grid.widths is None else 0
        wanted = start + len(options.column_names) if options.column_names else grid.cells.width if expected else 0
        used = list(range(start, max(used[-1] + 1, min(wanted, grid.cells.width))))
    written = tuple(written[i] for i in used)
    names, renamings = _names(written, header is not None, options, expected)

    header_line = header_row is not None and grid.lines[header_row]
    skipped = whole.lines.filter(~whole.lines.is_in(body.lines.implode()) & (whole.lines != int(header_line)))
    if len(skipped):
        detail = f"skipped as empty, or as a title, note or total: line {listed(skipped)} ({len(skipped):,} in all)"
        warnings.append(Notice(code="skipped_rows", detail=detail))
    if not expected and says_total(body.cells.row(-1)) and not any(map(says_total, body.cells[-21:-1].rows())):
        detail = f"line {body.lines[-1]:,} is called a total, but was kept as a row, since its numbers are no sums"
        warnings.append(Notice(code="total_kept", detail=detail))
    return RawTable(
        columns={name: body.column(i) for name, i in zip(names, used, strict=True)},
        lines=body.lines,
        reading=reading.model_copy(update={"header": header_line}),
        skipped_rows=len(skipped),
        warnings=warnings + renamings,
        headings=unique_names(written)[0] if header and options.column_names else None,
    )
