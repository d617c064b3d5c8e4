"""From an uploaded file to a dataset's contents."""

from contextlib import nullcontext
from dataclasses import replace

from schemas.datasets import Contents, Reading, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.datasets.describe import describe, tidy
from services.datasets.files import Upload
from services.datasets.images import read_images
from services.datasets.tables import describe_table
from services.readers.archives import File
from services.readers.arrays import read_arrays
from services.readers.formats import opened
from services.readers.tables import read_table
from services.readers.texts import Decoded

_PREVIEW_LINES, _PREVIEW_CHARACTERS = 8, 1000


def _describe_text(decoded: Decoded, options: UploadOptions) -> Upload:
    if not (text := decoded.text) or text.isspace():
        raise InvalidInput("the file is empty; send a table, a text, an archive of images, NPZ or IDX", "/file")
    contents = Contents(
        kind="text",
        rows=text.count("\n") + (not text.endswith("\n")),
        characters=len(text),
        preview=[[line] for line in text[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES]],
        reading=Reading(format="text", encoding=decoded.encoding),
        options=options.model_copy(update={"kind": "text", "encoding": decoded.encoding}),
        warnings=decoded.warnings,
    )
    return Upload(contents, text)


def read_upload(file: File, labels: File | None, options: UploadOptions, limits: Limits) -> Upload:
    with opened(file, options.encoding, limits) as found:
        if found.format == "image":
            raise InvalidInput("this is one image; zip a folder of images per class, and send that", "/file")
        found.check_options(options)
        if found.format == "arrays":
            with opened(labels, None, limits, "labels") if labels else nullcontext() as of_labels:
                samples = tidy(read_arrays(found.file, of_labels.file if of_labels else None, limits))
            return Upload(describe(samples).model_copy(update={"reading": Reading(format="arrays")}), samples)
        if found.format == "images":
            return replace(read_images(found.archive, labels, options, limits), original=file)
        if labels is not None:
            raise InvalidInput(
                "only images and arrays take their labels from another file; leave `labels` out", "/labels"
            )
        table = read_table(found, options, limits)
    if isinstance(table, Decoded):
        return _describe_text(table, options)
    return replace(describe_table(table, options), original=file)
