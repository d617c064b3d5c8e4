"""The datasets that are always there. scikit-learn ships them, so nothing is downloaded."""

import numpy as np
import polars as pl

from schemas.datasets import Contents, UploadOptions
from schemas.limits import Limits
from services.datasets.describe import describe
from services.datasets.layout import Layout
from services.datasets.samples import Data, Samples
from services.datasets.tables import TableRequest, read_columns

NAMES = ("digits", "iris", "wine", "breast_cancer", "diabetes", "moons", "circles")

_TARGETS = {"iris": "species", "wine": "cultivar", "breast_cancer": "diagnosis", "diabetes": "progression"}


def load_builtin(name: str) -> tuple[Contents, Data]:
    from sklearn import datasets  # slow to import, and needed only for a new data folder

    features = ["x", "y"]
    match name:
        case "digits":
            digits = datasets.load_digits()
            samples = Samples(digits.images[:, np.newaxis].astype(np.uint8), digits.target)
            return describe(samples), samples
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
    columns = dict(zip([*map(str, features), target], map(pl.Series, [*x.T, y]), strict=True))
    layout = Layout(columns, pl.int_range(1, len(x) + 1, eager=True), False, 0, [])
    contents, table = read_columns(layout, TableRequest(UploadOptions(), Limits()))
    return contents.model_copy(update={"target": target}), table
