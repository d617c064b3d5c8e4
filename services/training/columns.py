"""How a job uses a table's columns."""

import polars as pl

from schemas.base import Notice, brief, listed
from schemas.datasets import Column
from schemas.errors import InvalidInput, at, json_pointer
from schemas.layers.sequences import EmbeddingLayer
from schemas.tensors import Array
from schemas.training import ColumnUse, JobRequest
from services.datasets.files import Source
from services.datasets.fitting import fit_feature, fit_vocabulary, usual_tokenizer
from services.datasets.tables import retype
from services.networks.walk import written_layers
from services.preprocessing.features import Feature, TextFeature
from services.preprocessing.inputs import TableInputs, TextInputs, join_cells
from services.readers.cells import Table, as_text
from services.readers.names import column_named
from services.readers.spelling import Quantity
from services.readers.table_format import TableFormat

_MOST_EMBEDDED_TOKENS, _MOST_COUNTED_TOKENS = 30_000, 4_000


def column_uses(job: JobRequest, source: Source, target: str) -> dict[str, ColumnUse]:
    columns = source.dataset.columns or []
    uses: dict[str, ColumnUse] = {c.name: "ignored" if c.type == "id" or not c.distinct else c.type for c in columns}
    named = [(name, use, json_pointer("columns", name)) for name, use in (job.columns or {}).items()]
    named += [(name, "ignored", json_pointer("exclude", index)) for index, name in enumerate(job.exclude)]
    for name, use, pointer in named:
        name = column_named(name, uses, pointer)
        if (use == "target") != (name == target):
            raise InvalidInput(f"this makes {brief(name)} {use}, but the target is {brief(target)}; drop one", pointer)
        uses[name] = use
    uses[target] = "target"
    if set(uses.values()) <= {"target", "ignored"}:
        way_out = (
            "give one a use in `columns`" if len(uses) > 1 else 'for a language model, upload it with "kind": "text"'
        )
        raise InvalidInput(f"no column but the target is left to learn from; {way_out}", "/dataset")
    return uses


def _reads_sequence(job: JobRequest, used: list[Column]) -> bool:
    """Whether the network takes the text as a sequence of tokens, rather than all the columns as one row of numbers."""
    others = [column.name for column in used if column.type != "text"]
    if job.network is None:
        return not others
    if not any(isinstance(layer, EmbeddingLayer) for layer in written_layers(job.network)):
        return False
    if others:
        detail = f"an embedding reads only columns of text, so list the others in `exclude`: {listed(others)}"
        raise InvalidInput(detail, "/network")
    return True


def _text_feature(job: JobRequest, table: Table, most: int, least_count: int) -> TextFeature:
    cells = join_cells(table)
    vocabulary = fit_vocabulary(cells, job.tokenizer or usual_tokenizer(cells), job.context_length, most, least_count)
    return TextFeature(name=next(iter(table)), vocabulary=vocabulary)


def _as_used(source: Source, uses: dict[str, ColumnUse], is_regression: bool) -> tuple[Table, TableFormat]:
    """The columns, and how they were written, with those that the job uses as numbers or dates read as such."""
    table, columns = dict(source.table), {column.name: column for column in source.table_format.columns}
    for name, use in uses.items():
        kind: Quantity | None = (
            "number" if use == "number" or (use == "target" and is_regression) else "date" if use == "date" else None
        )
        if kind and table[name].dtype != {"number": pl.Float64, "date": pl.Datetime}[kind]:
            with at("columns", name):
                typed = retype(source, name, kind)
            table[name], columns[name] = typed.values, typed.format
    return table, source.table_format.model_copy(update={"columns": list(columns.values())})


def fit_columns(
    job: JobRequest, source: Source, uses: dict[str, ColumnUse], is_regression: bool, rows: Array, bins: int
) -> TableInputs | TextInputs:
    """Fit the preprocessing of a table on these rows."""
    used = [
        column.model_copy(update={"type": uses[column.name]})
        for column in source.dataset.columns or []
        if uses[column.name] not in ("target", "ignored")
    ]
    table, table_format = _as_used(source, uses, is_regression)
    texts = {column.name: as_text(table[column.name].gather(rows)) for column in used if column.type == "text"}
    if _reads_sequence(job, used):
        joined = _text_feature(job, texts, _MOST_EMBEDDED_TOKENS, least_count=2)
        blank = joined.vocabulary.model_copy(update={"tokens": []})
        others = (TextFeature(name=name, vocabulary=blank) for name in list(texts)[1:])
        return TextInputs(features=[joined, *others], table_format=table_format)

    if texts:  # one tokenizer and length for all, so that the spec can say them
        shared = _text_feature(job, texts, 1, 1).vocabulary
        job = job.model_copy(update={"tokenizer": shared.tokenizer, "context_length": shared.context_length})
    features: list[Feature] = []
    for column in used:
        if column.name in texts:
            most = _MOST_COUNTED_TOKENS // len(texts) + 100
            features.append(_text_feature(job, {column.name: texts[column.name]}, most, least_count=10))
        else:
            features.append(fit_feature(column.name, column.type, table[column.name], rows, bins))
    return TableInputs(features=features, table_format=table_format, robust=bins > 0)


def column_warnings(job: JobRequest, source: Source, uses: dict[str, ColumnUse]) -> list[Notice]:
    ids = [
        column.name for column in source.dataset.columns or [] if column.type == "id" and uses[column.name] == "ignored"
    ]
    detail = f"left out, as serving only to tell rows apart: {listed(ids)}; `columns` can give any a use"
    return [Notice(code="ids_left_out", detail=detail)] if set(ids) - set(job.exclude) else []
