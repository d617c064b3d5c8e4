"""The datasets that are always there. scikit-learn ships them, so nothing is downloaded."""

from dataclasses import dataclass

import numpy as np

from services.datasets.samples import Samples

NAMES = ("digits", "iris", "wine", "breast_cancer", "diabetes", "moons", "circles")

_TARGETS = {"iris": "species", "wine": "cultivar", "breast_cancer": "diagnosis", "diabetes": "progression"}


@dataclass(frozen=True)
class Builtin:
    samples: Samples
    columns: list[str] | None = None  # of a table, with the target last


def load_builtin(name: str) -> Builtin:
    from sklearn import datasets  # slow to import, and needed only for a new data folder

    match name:
        case "digits":
            digits = datasets.load_digits()
            return Builtin(Samples(digits.images[:, np.newaxis].astype(np.uint8), digits.target))
        case "moons":
            return Builtin(Samples(*datasets.make_moons(1000, noise=0.15, random_state=0)), ["x", "y", "label"])
        case "circles":
            points = datasets.make_circles(1000, noise=0.08, factor=0.5, random_state=0)
            return Builtin(Samples(*points), ["x", "y", "label"])
        case "diabetes":
            table = datasets.load_diabetes(scaled=False)
            targets = table.target
        case _:
            table = getattr(datasets, f"load_{name}")()
            targets = table.target_names[table.target]
    return Builtin(Samples(table.data, targets), [*map(str, table.feature_names), _TARGETS[name]])
