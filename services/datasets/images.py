"""An archive of images as a dataset: their pixels, labels and splits."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from schemas.base import Notice, brief, listed
from schemas.datasets import MAX_CLASSES, Contents, Reading, Split, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.datasets.describe import describe_targets
from services.datasets.files import Manifest, Upload
from services.datasets.label_tables import ImageIndex, LabelTable, candidates, read_labels
from services.readers.archives import Archive, File
from services.readers.folders import authors_split, find_classes, find_splits
from services.readers.formats import is_image
from services.readers.images import decode_new_images, images_in
from services.readers.samples import Samples


class _Labelling:
    """Each image's label and split: from tables if there are any that say, and else from the folders."""

    def __init__(self, archive: Archive, sent: File | None, options: UploadOptions, limits: Limits) -> None:
        self.names = [file.name for file in archive.files if is_image(file)]
        self.splits, folders = find_splits(self.names)
        self.warnings: list[Notice] = []
        self.labels: list[Any] = [None] * len(self.names)
        ambiguity = None
        try:
            self.labels = find_classes(self.splits, folders, options.class_level)
        except InvalidInput as error:
            ambiguity = error

        files = [sent] if sent else [] if options.class_level else candidates(archive.files)
        is_required = bool(sent or options.label_column) or not any(self.labels)
        index = ImageIndex(self.names if files else [], self.splits)
        tables = (read_labels(file, index, options.label_column, is_required, limits) for file in files)
        self.tables = [table for table in tables if table and table.rows]
        if self.tables:
            self._take_tables()
        elif sent or options.label_column:
            detail = "no table has a column of these images' names and a column of labels; send one that has"
            raise InvalidInput(detail, "/labels" if sent else "/options/label_column")
        elif ambiguity:
            raise ambiguity
        else:
            self._refuse_strays()

    def _take_tables(self) -> None:
        self.labels = [None] * len(self.names)
        for table in self.tables:
            for row, label, split in zip(table.rows, table.labels, table.splits, strict=True):
                if self.labels[row] not in (None, label):
                    detail = f"{brief(self.names[row])} has the labels {brief(self.labels[row])} and {brief(label)}"
                    raise InvalidInput(f"the image {detail}; give each image one", "/file")
                self.labels[row], self.splits[row] = label, split or self.splits[row]
            self.warnings += _table_warnings(table)

    def _refuse_strays(self) -> None:
        """A whole split may be without labels. Within one that has them, an image without one is a mistake."""
        labelled = {split for split, label in zip(self.splits, self.labels, strict=True) if label}
        for name, split, label in zip(self.names, self.splits, self.labels, strict=True):
            if not label and split in labelled and "unlabel" not in name.lower() and "unsup" not in name.lower():
                detail = (
                    f"the image {name[-200:]!r} is in no class's folder, while others are; move it, or upload it apart"
                )
                raise InvalidInput(detail, "/file")

    def kept(self) -> tuple[list[int], list[Notice]]:
        """The images that have a label, or all if none has."""
        rows = [row for row, label in enumerate(self.labels) if label is not None]
        others = [name for name, label in zip(self.names, self.labels, strict=True) if label is None]
        if not rows or not others:
            return list(range(len(self.names))), []
        detail = f"skipped as having no label: {listed(others)} ({len(others):,} in all); predict them as files"
        return rows, [Notice(code="unlabelled_images", detail=detail)]


def _table_warnings(table: LabelTable) -> list[Notice]:
    detail = f"the labels are the column {brief(table.column)} of {brief(table.file.name)}"
    absent = (
        f"{detail}, which names images that aren't there: {listed(table.unmatched)} ({len(table.unmatched):,} in all)"
    )
    return [Notice(code="absent_images", detail=absent)] if table.unmatched else []


def _split_warnings(found: Sequence[Split | None], splits: list[Split] | None) -> list[Notice]:
    if splits is None and len(kinds := sorted(set(filter(None, found)))) > 1:
        detail = f"the folders for {' and '.join(kinds)} were merged, since none is for training"
        return [Notice(code="merged_splits", detail=detail)]
    return []


def _samples(pixels: Any, labels: list[Any]) -> Samples:
    if labels[0] is None:
        return Samples(pixels)
    if all(isinstance(label, float) for label in labels):
        return Samples(pixels, np.array(labels))
    texts = [label if isinstance(label, str) else f"{label:.15g}" for label in labels]
    if len(classes := sorted(set(texts))) > MAX_CLASSES:
        raise InvalidInput(
            f"there are {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} classes", "/file"
        )
    return Samples(pixels, np.searchsorted(classes, texts), classes)


def read_images(archive: Archive, labels: File | None, options: UploadOptions, limits: Limits) -> Upload:
    labelling = _Labelling(archive, labels, options, limits)
    used = [table.file for table in labelling.tables if table.file is not labels]
    files, warnings = images_in(archive, used)
    rows, unlabelled = labelling.kept()
    size = [options.image_size] * 2 if isinstance(options.image_size, int) else options.image_size
    images = decode_new_images([files[row] for row in rows], size, bool(options.skip_broken), limits)
    rows = [rows[row] for row in images.rows]

    samples = _samples(images.pixels, [labelling.labels[row] for row in rows])
    splits = authors_split(found := [labelling.splits[row] for row in rows])
    shape = list(images.pixels.shape[1:])
    column = labelling.tables[0].column if labelling.tables else None
    contents = Contents(
        kind="images",
        rows=len(rows),
        shape=shape,
        dtype=images.pixels.dtype.name,
        **describe_targets(samples),
        skipped_rows=len(archive.files) - len(used) - len(rows),
        splits=splits and dict(Counter(splits)),
        reading=Reading(format="images", encoding=archive.encoding),
        options=options.model_copy(update={"image_size": shape[1:], "label_column": column}),
        warnings=warnings + labelling.warnings + unlabelled + images.warnings + _split_warnings(found, splits),
    )
    names = [files[row].name for row in rows]
    return Upload(
        contents, samples, Manifest(options=options, files=names, splits=splits, white_levels=dict(images.whites))
    )
