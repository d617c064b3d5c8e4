"""Columns of words: categories, texts and ids."""

import polars as pl

from schemas.base import Notice, brief
from schemas.datasets import ColumnType
from services.preprocessing.tokens import UNSPACED
from services.readers.cells import NO, YES, sample_of
from services.readers.names import ID_NAME

_FEW_VALUES, _MOST_CATEGORIES = 20, 1000


def has_na_code(written: pl.Series, present: pl.Series) -> bool:
    """Whether NA stands among other codes of two letters, as Namibia's and sodium's do. `present` lacks it."""
    if written.dtype != pl.String or present.null_count() == written.null_count():
        return False
    codes = sample_of(present).unique()
    if (
        codes.is_empty()
        or not codes.str.contains(r"^\pL{1,5}$").all()
        or codes.str.to_lowercase().is_in(YES + NO).any()
    ):
        return False
    shapes = {"NA": "^([A-Z]{2}|EMEA|APAC|LATAM)$", "Na": "^[A-Z][a-z]$", "na": "^[a-z]{2}$"}
    return any(2 * codes.str.contains(shape).sum() >= len(codes) and na in written for na, shape in shapes.items())


def kind_of_words(name: str, cells: pl.Series) -> ColumnType:
    present, distinct = len(cells) - cells.null_count(), cells.drop_nulls().unique(maintain_order=True)
    is_varied, sample = len(distinct) > present / 2, sample_of(distinct)
    words = sample.str.count_matches(r"\s+") + 1 + sample.str.count_matches(f"[{UNSPACED}]") / 2
    words_per_cell = float(words.sum()) / max(len(sample), 1)
    if is_varied and ID_NAME.search(name):
        return "id"
    if len(distinct) <= _FEW_VALUES:
        return "text" if is_varied and words_per_cell >= 3 else "category"
    if words_per_cell >= (2 if is_varied or len(distinct) > _MOST_CATEGORIES else 6):
        return "text"
    return "id" if len(distinct) > 0.7 * present and present > len(cells) / 2 else "category"


def merge_spellings(name: str, cells: pl.Series) -> tuple[pl.Series, list[Notice]]:
    """Give each category its commonest spelling. Short codes, such as Aa and aa, may differ by their case alone."""
    counts = cells.drop_nulls().alias("cell").value_counts().sort("count", "cell", descending=[True, False])
    plain = pl.col("cell").str.normalize("NFKC").str.replace_all(r"\s+", " ")
    lower = plain.str.to_lowercase()
    key = (
        pl.when((plain.str.len_chars() > 2) | (lower == "no") | lower.is_in(YES + NO).all())
        .then(lower)
        .otherwise(plain)
    )
    merged = counts.select("cell", usual=pl.col("cell").first().over(key)).filter(pl.col("cell") != pl.col("usual"))
    if merged.is_empty():
        return cells, []
    cell, usual = merged.row(0)
    detail = (
        f"in {brief(name)}, {len(merged):,} spellings count as commoner ones, such as {brief(cell)} as {brief(usual)}"
    )
    values = cells.replace(merged["cell"], merged["usual"])
    return values, [Notice(code="merged_spellings", detail=detail)]
