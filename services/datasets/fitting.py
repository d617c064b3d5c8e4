"""Fitting the preprocessing. Only the training rows count."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl
import torch

from schemas.tensors import Array
from services.preprocessing.features import CategoryFeature, DateFeature, Feature, NumberFeature
from services.preprocessing.scaling import Scaling
from services.preprocessing.tokens import UNSPACED, Tokenizer, Vocabulary, split_cells, split_corpus
from services.readers.cells import as_text, sample_of
from services.readers.samples import blocks

_ALL_CATEGORIES, _MOST_CATEGORIES = 20, 1000
_SHORTEST_CONTEXT, _LONGEST_CONTEXT = 8, 256
_DAY = 86_400
_PERIODS = (365.2425 * _DAY, 7 * _DAY, _DAY)


def fit_scaling(array: Array, rows: Array, axis: int | None) -> Scaling:
    def channels(block: Array) -> torch.Tensor:
        values = torch.from_numpy(block.astype(np.float64))
        return values.reshape(1, -1) if axis is None else values.movedim(axis + 1, 0).flatten(1)

    origin = channels(array[rows[:1]])[:, :1]  # sums around a real value lose nothing to a large mean
    total, squares, count = torch.zeros(len(origin), dtype=torch.float64), torch.zeros_like(origin[:, 0]), 0
    for block in blocks(array, rows):
        values = channels(block).sub_(origin)
        total += values.sum(1)
        squares += values.square_().sum(1)
        count += values.shape[1]
    offset = total / count
    mean, std = origin[:, 0] + offset, (squares / count - offset**2).clamp(min=0).sqrt()
    return Scaling(axis=axis, mean=mean.tolist(), std=_usable(mean.numpy(), std.numpy()).tolist())


def _usable(mean: Array, std: Array) -> Array:
    """A constant is divided by 1."""
    return np.where((std <= 1e-12 * np.abs(mean)) | (std < 1e-30), 1.0, std)


def _robust_statistics(values: Array) -> tuple[Array, Array]:
    """The mean and deviation without the pull of the farthest values, unless those are all that varies."""
    clipped = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
    kept = clipped if clipped.min() < clipped.max() else values
    return kept.mean(), kept.std()


def _fit_quantity(blank: NumberFeature | DateFeature, cells: pl.Series, rows: Array, bins: int) -> Feature:
    every = blank.codes(cells)
    codes = every[rows]
    values = codes[~np.isnan(codes)]
    if not len(values):
        return blank
    mean, std = _robust_statistics(values) if bins else (values.mean(), values.std())
    std, knots, periods = _usable(mean, std), [], []
    if bins > 1:
        shares = np.linspace(0, 1, bins + 1)
        # A value that fills many quantiles, as 0 often does, would leave few for the rest.
        distinct, counts = np.unique(values, return_counts=True)
        evened = np.minimum(counts, len(values) / bins).cumsum()
        picked = distinct[np.searchsorted(evened, shares * evened[-1]).clip(max=len(distinct) - 1)]
        knots = np.unique(((picked - mean) / std).astype(np.float32)).tolist()
    if blank.type == "date":
        periods = [period for period in _PERIODS if np.ptp(values) > 1.5 * period and np.ptp(values % period)]
    fitted = {"mean": float(mean), "std": float(std), "flags_missing": len(values) < len(codes), "periods": periods}
    fitted["bounds"] = float(np.nanmin(every)), float(np.nanmax(every))  # only warnings depend on these
    return blank.model_copy(update=fitted | {"knots": knots if len(knots) > 2 else []})


def _fit_category(name: str, cells: pl.Series) -> CategoryFeature:
    counts: list[tuple[str | None, int]] = as_text(cells).alias("value").value_counts().rows()
    counts.sort(key=lambda pair: (-pair[1], (pair[0] or "").lower(), pair[0] or ""))
    kept = [value for value, count in counts[:_MOST_CATEGORIES] if count > 1 or len(counts) <= _ALL_CATEGORIES]
    return CategoryFeature(name=name, values=kept, trains_others=len(kept) < len(counts))


def fit_feature(name: str, use: str, cells: pl.Series, rows: Array, bins: int) -> Feature:
    """Fit a column of numbers, dates or categories. With `bins`, its statistics are robust and its range is binned."""
    if use == "category":
        return _fit_category(name, cells.gather(rows))
    return _fit_quantity(NumberFeature(name=name) if use == "number" else DateFeature(name=name), cells, rows, bins)


def usual_tokenizer(cells: pl.Series) -> Tokenizer:
    """Words, unless the script doesn't mark them."""
    sample = sample_of(cells)
    unspaced, letters = (sample.str.count_matches(pattern).sum() for pattern in (f"[{UNSPACED}]", r"\w"))
    return "char" if unspaced > letters / 3 else "word"


def _commonest(pieces: Iterable[pl.Series], most: int, least_count: int) -> list[str]:
    counts = Counter[str]()
    for tokens in pieces:
        counts.update(dict(tokens.alias("token").value_counts().iter_rows()))
    ranked = sorted(counts, key=lambda token: (-counts[token], token))[:most]
    return [token for token in ranked if counts[token] >= least_count] or ranked


def fit_vocabulary(
    cells: pl.Series, tokenizer: Tokenizer, length: int | None, most: int, least_count: int
) -> Vocabulary:
    """The tokens of cells. Left out, the `length` is one that holds nineteen cells in twenty whole."""
    if length is None:
        evenly = cells.gather_every(len(cells) // 10_000 + 1)
        lengths = pl.concat(lists.list.len() for lists in split_cells(evenly, tokenizer, _LONGEST_CONTEXT))
        length = max(int(np.quantile(lengths.to_numpy(), 0.95)), _SHORTEST_CONTEXT)
    pieces = (lists.explode(empty_as_null=False) for lists in split_cells(cells, tokenizer, length))
    return Vocabulary(tokenizer=tokenizer, context_length=length, tokens=_commonest(pieces, most, least_count))


def fit_corpus_vocabulary(text: str, tokenizer: Tokenizer, length: int, most: int) -> Vocabulary:
    tokens = _commonest(split_corpus(text, tokenizer), most, least_count=1 if tokenizer == "char" else 2)
    return Vocabulary(tokenizer=tokenizer, context_length=length, tokens=tokens)
