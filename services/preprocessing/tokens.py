"""Text as numbered tokens."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

Tokenizer = Literal["char", "word"]

PADDING, UNKNOWN, FIRST_TOKEN = 0, 1, 2
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # scripts that don't mark words

_WORD = rf"[\w--[{UNSPACED}]]+|\S"
_CHARACTERS_PER_PIECE = 2**20
_ROWS_PER_PIECE = 2**14


def split_cells(cells: pl.Series, tokenizer: Tokenizer, length: int | None = None) -> Iterator[pl.Series]:
    """The first tokens of each cell, in lower case, as lists; a few thousand rows at a time."""
    for start in range(0, len(cells), _ROWS_PER_PIECE):
        text = cells.slice(start, _ROWS_PER_PIECE).fill_null("").str.normalize("NFKC").str.to_lowercase()
        tokens = text.str.replace_all(r"\s+", " ").str.extract_all(_WORD if tokenizer == "word" else ".")
        yield tokens.list.slice(0, length)


def split_corpus(text: str, tokenizer: Tokenizer) -> Iterator[pl.Series]:
    """The tokens of a text, a piece at a time. A word holds the space before it, so joining them gives the text."""
    start = 0
    while start < len(text):
        stop = start + _CHARACTERS_PER_PIECE
        stop = text.rfind("\n", start, stop) + 1 or stop
        pattern = rf" ?(?:{_WORD})|\s" if tokenizer == "word" else "(?s)."
        yield pl.Series([text[start:stop]]).str.extract_all(pattern)[0]
        start = stop


class Vocabulary(BaseModel):
    """`tokens` are numbered from 2. 0 is padding, and 1 is any other token."""

    tokenizer: Tokenizer
    context_length: int
    tokens: list[str]

    @property
    def size(self) -> int:
        return FIRST_TOKEN + len(self.tokens)

    def _numbers(self, tokens: pl.Series) -> NDArray[Any]:
        known, numbers = pl.Series(self.tokens, dtype=pl.String), np.arange(FIRST_TOKEN, self.size)
        return tokens.replace_strict(known, numbers, default=UNKNOWN, return_dtype=pl.Int32).to_numpy()

    def encode_cells(self, cells: pl.Series) -> NDArray[Any]:
        """[rows, context_length], cut or padded at the end."""
        codes, start = np.full((len(cells), self.context_length), PADDING, np.int32), 0
        for lists in split_cells(cells, self.tokenizer, self.context_length):
            filled = np.arange(self.context_length) < lists.list.len().to_numpy()[:, np.newaxis]
            codes[start : start + len(lists)][filled] = self._numbers(lists.explode(empty_as_null=False))
            start += len(lists)
        return codes

    def encode_corpus(self, text: str) -> NDArray[Any]:
        return np.concatenate([np.empty(0, np.int32), *map(self._numbers, split_corpus(text, self.tokenizer))])
