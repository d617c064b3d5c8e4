"""An archive of images as a dataset: their pixels, labels and splits."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from schemas.base import Notice, brief, listed
from schemas.datasets import MAX_CLASSES, Contents, Reading, Split, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.datasets.describe import describe_targets
from services.datasets.files import Manifest, Upload
from services.datasets.label_tables import ImageIndex, Listing, candidates, having, label_column, read_listing
from services.readers.archives import Archive, File
from services.readers.cells import LARGEST_EXACT
from services.readers.folders import Folders, authors_split
from services.readers.formats import is_image
from services.readers.images import decode_new_images, images_in
from services.readers.samples import Samples


class _Labelling:
    """Each image's label and split: from tables if there are any that say, and else from the folders."""

    def __init__(self, archive: Archive, sent: File | None, options: UploadOptions, limits: Limits) -> None:
        self.names = [file.name for file in archive.files if is_image(file)]
        folders, ambiguity = Folders(self.names), None
        self.splits = folders.splits
        self.column: str | None = None
        self.warnings: list[Notice] = []
        self.tables: list[File] = []
        self.labels: list[Any] = [None] * len(self.names)
        try:
            self.labels = folders.classes(options.class_level)
        except InvalidInput as error:
            ambiguity = error

        is_asked_for = bool(sent or options.label_column)
        files = [sent] if sent else [] if options.class_level else candidates(archive.files)
        index = ImageIndex(self.names if files else [], self.splits)
        of_table = options.model_copy(update={"encoding": options.encoding if sent or not archive.encoding else None})
        listings = self._listings(files, index, of_table, limits, rivals_folders=any(self.labels) and not is_asked_for)
        if listings and (column := label_column(listings, options.label_column, any(self.labels) and not is_asked_for)):
            self._take(having(listings, column), index)
        elif is_asked_for:
            detail = "no table has a column of these images' names and a column of labels; send one that has"
            raise InvalidInput(detail, "/labels" if sent else "/options/label_column")
        elif ambiguity:
            raise ambiguity
        elif strays := folders.strays(self.labels):
            detail = f"the image {self.names[strays[0]][-200:]!r} is in no class's folder, while others are"
            raise InvalidInput(f"{detail}; move it, or upload it apart", "/file")

    def _listings(
        self, files: list[File], index: ImageIndex, options: UploadOptions, limits: Limits, rivals_folders: bool
    ) -> list[Listing]:
        """The tables that name images. To count against the folders, they must name nearly all."""
        listings: list[Listing] = []
        for file in files:
            try:
                listings += filter(None, [read_listing(file, index, options, limits)])
            except InvalidInput as error:
                if not rivals_folders and file.suffix not in (".json", ".txt"):  # those hold all kinds of notes
                    raise InvalidInput(f"in {brief(file.name)}, {error.detail}", "/file") from None
        named = sum(listing.names.n_unique() for listing in listings)
        return [] if rivals_folders and named < 0.9 * sum(map(bool, self.labels)) else listings

    def _take(self, tables: list[tuple[Listing, str]], index: ImageIndex) -> None:
        by_folders, self.labels = self.labels, [None] * len(self.names)
        way_out = "give each image one" + ", or set `class_level` to go by the folders" * any(by_folders)
        for listing, self.column in tables:
            absent, folder = [], str(PurePosixPath(listing.file.name).parent)
            for name, label, split in zip(listing.names, listing.labels(self.column), listing.splits, strict=True):
                if (row := index.find(name, folder, split)) is None:
                    absent += [name] * bool(name)
                elif label is not None:
                    if self.labels[row] not in (None, label):
                        both = f"{brief(self.labels[row])} and {brief(label)}"
                        raise InvalidInput(
                            f"the image {brief(self.names[row])} has the labels {both}; {way_out}", "/file"
                        )
                    self.labels[row], self.splits[row] = label, split or self.splits[row]
            self.tables.append(listing.file)
            self.warnings += listing.table.warnings
            if absent:
                detail = f"{brief(listing.file.name)} names {len(absent):,} images that aren't there: {listed(absent)}"
                self.warnings.append(Notice(code="absent_images", detail=detail))
        if any(by_folders) and by_folders != self.labels:
            detail = f"the labels are those of {brief(self.tables[0].name)}; to go by the folders, set `class_level`"
            self.warnings.append(Notice(code="labels_from_table", detail=detail))

    def kept(self) -> tuple[list[int], list[Notice]]:
        """The images that have a label, or all if none has."""
        rows = [row for row, label in enumerate(self.labels) if label is not None]
        others = [name for name, label in zip(self.names, self.labels, strict=True) if label is None]
        if not rows or not others:
            return list(range(len(self.names))), []
        detail = f"skipped as having no label: {listed(others)} ({len(others):,} in all); predict them as files"
        return rows, [Notice(code="unlabelled_images", detail=detail)]


def _split_warnings(found: Sequence[Split | None], splits: list[Split] | None) -> list[Notice]:
    if splits is None and len(kinds := sorted(set(filter(None, found)))) > 1:
        detail = f"the folders for {' and '.join(kinds)} were merged, since none is for training"
        return [Notice(code="merged_splits", detail=detail)]
    return []


def _samples(pixels: Any, labels: list[Any]) -> Samples:
    if labels[0] is None:
        return Samples(pixels)
    if all(isinstance(label, float) for label in labels):
        y = np.array(labels)
        return Samples(pixels, y.astype(np.int64) if (y == y.round()).all() and np.abs(y).max() < LARGEST_EXACT else y)
    texts = [label if isinstance(label, str) else f"{label:.15g}" for label in labels]
    if len(classes := sorted(set(texts))) > MAX_CLASSES:
        raise InvalidInput(
            f"there are {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} classes", "/file"
        )
    return Samples(pixels, np.searchsorted(classes, texts), classes)


def read_images(archive: Archive, labels: File | None, options: UploadOptions, limits: Limits) -> Upload:
    labelling = _Labelling(archive, labels, options, limits)
    used = [file for file in labelling.tables if file is not labels]
    files, warnings = images_in(archive, used)
    rows, unlabelled = labelling.kept()
    size = [options.image_size] * 2 if isinstance(options.image_size, int) else options.image_size
    images = decode_new_images([files[row] for row in rows], size, bool(options.skip_broken), limits)
    rows = [rows[row] for row in images.rows]

    samples = _samples(images.pixels, [labelling.labels[row] for row in rows])
    splits = authors_split(found := [labelling.splits[row] for row in rows])
    shape = list(images.pixels.shape[1:])
    contents = Contents(
        kind="images",
        rows=len(rows),
        shape=shape,
        dtype=images.pixels.dtype.name,
        **describe_targets(samples),
        skipped_rows=len(archive.files) - len(used) - len(rows),
        splits=splits and dict(Counter(splits)),
        reading=Reading(format="images", encoding=archive.encoding),
        options=options.model_copy(update={"image_size": shape[1:], "label_column": labelling.column}),
        warnings=warnings + labelling.warnings + unlabelled + images.warnings + _split_warnings(found, splits),
    )
    names = [files[row].name for row in rows]
    return Upload(
        contents, samples, Manifest(options=options, files=names, splits=splits, white_levels=dict(images.whites))
    )
