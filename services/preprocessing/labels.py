"""Matching cells to categories and classes, however they are spelled."""

from collections.abc import Sequence

import polars as pl

from services.readers.cells import LARGEST_EXACT, NO, YES, as_text, plain_numbers

_TRUTH: dict[object, bool] = dict.fromkeys((*YES, 1), True) | dict.fromkeys((*NO, 0), False)


def _meanings(text: pl.Series) -> list[float | str | None]:
    """Cells without what doesn't matter in a label: letter case, the width of spaces, a number's or date's form."""
    folded = text.str.normalize("NFKC").str.replace_all(r"\s+", " ").str.to_lowercase()
    folded = folded.str.replace(r"^(\d\d)\.(\d\d)\.(\d{4})$", "$3-$2-$1")
    pairs = zip(plain_numbers(text.str.replace(r"^(-?\d+),(\d\d?|\d{4,})$", "$1.$2")), folded, strict=True)
    return [number if number is not None and abs(number) < LARGEST_EXACT else word for number, word in pairs]


def _positions_by_meaning(labels: Sequence[str | None]) -> dict[object, int]:
    positions: dict[object, int] = {key: i for i, key in enumerate(_meanings(pl.Series(labels, dtype=pl.String)))}
    if len(positions) <= 2 + (None in positions) and all(key is None or key in _TRUTH for key in positions):
        by_truth = {_TRUTH[key]: position for key, position in positions.items() if key in _TRUTH}
        return {word: by_truth[truth] for word, truth in _TRUTH.items() if truth in by_truth} | positions
    return positions


def find_labels(cells: pl.Series, labels: Sequence[str | None]) -> pl.Series:
    """Each cell's position in `labels`, or -1. Failing an exact match, any spelling of a label will do.

    >>> find_labels(pl.Series(["YES", "7.0", "no"]), ["yes", "7"]).to_list()
    [0, 1, -1]
    >>> find_labels(pl.Series(["True", "0"]), ["no", "yes"]).to_list()
    [1, 0]
    """
    text, exact = as_text(cells), {label: position for position, label in enumerate(labels)}
    distinct = text.unique()
    found = [exact.get(cell, -1) for cell in distinct]
    if -1 in found:
        loose = _positions_by_meaning(labels)
        found = [loose.get(key, -1) if at < 0 else at for at, key in zip(found, _meanings(distinct), strict=True)]
    return text.replace_strict(distinct, pl.Series(found, dtype=pl.Int64), return_dtype=pl.Int64)
