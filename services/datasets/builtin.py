"""The datasets that are always there. scikit-learn ships them, so nothing is downloaded."""

from dataclasses import replace

import numpy as np
import polars as pl

from schemas.datasets import Reading, UploadOptions
from services.datasets.describe import describe
from services.datasets.files import Upload
from services.datasets.tables import describe_table
from services.readers.cells import Cells
from services.readers.grid import RawTable, counted_lines
from services.readers.samples import Samples

NAMES = ("digits", "iris", "wine", "breast_cancer", "diabetes", "moons", "circles")

_TARGETS = {"iris": "species", "wine": "cultivar", "breast_cancer": "diagnosis", "diabetes": "progression"}


def load_builtin(name: str) -> Upload:
    from sklearn import datasets  # slow to import, and needed only for a new data folder

    features = ["x", "y"]
    match name:
        case "digits":
            digits = datasets.load_digits()
            samples = Samples(digits.images[:, np.newaxis].astype(np.uint8), digits.target)
            return Upload(describe(samples), samples)
        case "moons":
            x, y = datasets.make_moons(1000, noise=0.15, random_state=0)
        case "circles":
            x, y = datasets.make_circles(1000, noise=0.08, factor=0.5, random_state=0)
        case "diabetes":
            source = datasets.load_diabetes(scaled=False)
            features, x, y = source.feature_names, source.data, source.target
        case _:
            source = getattr(datasets, f"load_{name}")()
            features, x, y = source.feature_names, source.data, source.target_names[source.target]
    target = _TARGETS.get(name, "label")
    columns = {str(name): Cells(pl.Series(cells)) for name, cells in zip([*features, target], [*x.T, y], strict=True)}
    upload = describe_table(RawTable(columns, counted_lines(len(x)), Reading(format="parquet")), UploadOptions())
    return replace(upload, contents=upload.contents.model_copy(update={"target": target, "reading": None}))
