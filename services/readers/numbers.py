"""Numbers as people write them: with either decimal mark, thousands separators, units, suffixes and footnotes."""

import re
from typing import Literal

import polars as pl

from services.readers.cells import null_where, plain_numbers

DecimalMark = Literal[".", ","]

CURRENCY = r"[$€£¥₹₩₽元]|R\$|[A-Z]{3} "
_POWERS = {"k": "e3", "K": "e3", "M": "e6", "mn": "e6", "B": "e9", "bn": "e9", "万": "e4", "亿": "e8"}
_SUFFIX = "|".join(_POWERS)
_FOOTNOTE = r" ?(?:[*†‡§]+|\[\w{1,3}\]|\([a-zA-Z]{1,2}\))"
_SUPERSCRIPT = r"[¹²³⁰⁴-⁹ᵃ-ᶻ]+[)⁾]?"
_FLAG = r" [bepru][bdepru]?| [EPR]|[epr]"  # a statistics office's: p is provisional, e is estimated
FLAGGED = rf"\d(?:{_FOOTNOTE}|{_SUPERSCRIPT}|{_FLAG})$"

_SIGN = rf"^[-−+(]*({CURRENCY})\s?[-−\d.]|\d(?: ?(?:{_SUFFIX}))?\s?([$€£¥₹₩₽%元]|°[CF]?)\)?$"
_MEASURE = r"^[-−+]?[\d.,'’ ]*\d( ?(?:\pL[\pL/]{0,7}|[kcm]?m[23]|ft[23]))$"
POINT_IS_DECIMAL = r"\.(\d{0,2}|\d{4,})$|^[-+]?(0\d*|\d{4,})?\.|\..*[eE]"  # among plain numbers
_POINT_MAY_GROUP = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


def find_unit(sample: pl.Series) -> str:
    """A sign may stand beside only some numbers. A word must stand beside all, or "3 million" would be read as 3.

    >>> find_unit(pl.Series(["$5", "7"])), find_unit(pl.Series(["5 kg", "7kg"])), find_unit(pl.Series(["5K", "7K"]))
    ('$', 'kg', '')
    """
    numbers = sample.filter(sample.str.contains(r"\d")).str.normalize("NFKC")
    found = numbers.str.extract_groups(_SIGN).struct.unnest().select(pl.coalesce(pl.all())).to_series().drop_nulls()
    if not len(found):
        words = numbers.filter(numbers != "0").str.extract(_MEASURE)
        found = null_where(words, words.is_in(list(_POWERS))).str.strip_chars()
    return str(found[0] or "") if found.n_unique() == 1 else ""


def _bare(text: pl.Series, unit: str, suffixes: bool) -> pl.Series:
    """Numbers without what stands around their digits, and with one way to write a minus."""
    text = text.str.replace(rf"(\d){_SUPERSCRIPT}$", "$1*")  # normalizing would make a digit of it
    text = text.str.normalize("NFKC").str.replace(unit, "", literal=True).str.strip_chars()
    if text.str.contains(r"[^-+\d., '’]").any():
        if re.fullmatch(CURRENCY, unit):  # where m can't be metres
            text = text.str.replace(r"(\d)m$", "${1}M")
        if suffixes:
            suffix = text.str.extract(rf"\d ?({_SUFFIX})\)?$")
            text = text.str.replace(rf"(\d) ?(?:{_SUFFIX})(\)?)$", "${1}\0$2")
            text = pl.select(
                pl.lit(text).str.replace("\0", pl.lit(suffix.replace(_POWERS).fill_null("")), literal=True)
            ).to_series()
        flags = _FOOTNOTE if unit[-1:].isalpha() else f"{_FOOTNOTE}|{_FLAG}"  # beside "min", an "s" is another unit
        text = text.str.replace(rf"(\d) *(?:{flags})$", "$1")
    return text.str.replace(r"^(?:\( ?(.+?) ?\)|(.+)-|[-−–] ?(.+))$", "-$1$2$3")


def _parse(bare: pl.Series, decimal: DecimalMark) -> pl.Series:
    separators = "., '’".replace(decimal, "")
    groups = [rf"(?:{re.escape(separator)}\d{{3}})+" for separator in separators]
    groups += [r"(?:,\d\d)+,\d{3}"] * (decimal == ".")  # India groups by two, but for the last
    whole = rf"[1-9]\d{{0,2}}(?:{'|'.join(groups)})|\d*"
    valid = null_where(bare, ~bare.str.contains(rf"^[-+]?(?:{whole})(?:{re.escape(decimal)}\d*)?(?:[eE][-+]?\d+)?$"))
    return plain_numbers(valid.str.replace_all(f"[{separators}]", "").str.replace(",", ".", literal=True))


def read_numbers(text: pl.Series, unit: str = "", suffixes: bool = True) -> dict[DecimalMark, pl.Series]:
    """What each cell is under each decimal mark, or null. With `suffixes`, K, M and B multiply it.

    >>> by_mark = read_numbers(pl.Series(["1.234,5 €", "(7)", "1.5", "1.078", "38.8K"]), "€")
    >>> by_mark["."].to_list(), by_mark[","].to_list()
    ([None, -7.0, 1.5, 1.078, 38800.0], [1234.5, -7.0, None, 1078.0, None])
    """
    by_point = plain_numbers(text)
    by_comma = null_where(by_point, text.str.contains(".", literal=True))
    rows = ((by_point.is_null() & text.is_not_null()) | text.str.contains(_POINT_MAY_GROUP)).arg_true()
    if rows.is_empty():
        return {".": by_point, ",": by_comma}
    bare = _bare(text.gather(rows), unit, suffixes)
    return {
        ".": by_point.clone().scatter(rows, _parse(bare, ".")),
        ",": by_comma.clone().scatter(rows, _parse(bare, ",")),
    }
