"""What the folders of an archive say about each file: its class, and whether it is for training."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from schemas.base import listed
from schemas.datasets import Split
from schemas.errors import InvalidInput

_SPLIT_NAMES: dict[Split, str] = {
    "train": "train(ing)?",
    "validation": "val(id(ation)?)?|dev",
    "test": "test(ing)?|eval(uation)?|pred",
}
_SPLITS = {
    split: re.compile(rf"(?i)(?<![a-z])({name})(set|data|labels)?(?![a-z])") for split, name in _SPLIT_NAMES.items()
}
_NO_CLASS = re.compile(r"(?i)unsup|unlabell?ed")
_CONTAINER = re.compile(r"(?i)(jpeg)?images?|imgs?|photos|files|data|masks?|labels?|annotations?|thumbnails|originals?")


def split_named(name: str) -> Split | None:
    return next((split for split, pattern in _SPLITS.items() if pattern.search(name)), None)


def _take_splits(folders: list[list[str]]) -> list[Split | None]:
    """Find the level whose folders are splits, and take those out of the paths."""
    for level in range(max(map(len, folders), default=0)):
        names = {path[level]: split_named(path[level]) for path in folders if len(path) > level}
        kinds = set(names.values())
        if len(names) > 1 and (None not in kinds or ("train" in kinds and len(kinds) > 2)):
            return [split_named(path.pop(level)) if len(path) > level else None for path in folders]
    return [None] * len(folders)


def _ambiguous(found: str) -> InvalidInput:
    return InvalidInput(
        f"{found}; set `class_level` to 1 if the folder that holds a file names its class, or to 2 for the one above",
        "/file",
    )


def _first_differing(folders: Sequence[list[str]]) -> list[str | None]:
    """Each path's first folder that the others don't all share. A file beside the folders has none."""
    for level in range(max(map(len, folders), default=0)):
        below: dict[str, set[str]] = defaultdict(set)
        for path in folders:
            if len(path) > level:
                below[path[level]].update(path[level + 1 : level + 2])
        if len(below) < 2:
            continue
        if all(map(_CONTAINER.fullmatch, below)):
            raise _ambiguous(f"the folders {listed(sorted(below))} don't look like classes")
        shared = {name for name in set.intersection(*below.values()) if not _CONTAINER.fullmatch(name)}
        if len(shared) > 1 and all(2 * len(shared) > len(inner) for inner in below.values()):
            raise _ambiguous(f"each of {listed(sorted(below))} holds the folders {listed(sorted(shared))}")
        return [path[level] if len(path) > level else None for path in folders]
    return [None] * len(folders)


def _labels_beside(folders: Sequence[list[str]], classes: set[str], split: str) -> list[str | None]:
    """The classes in a split that isn't for training. If none of its folders is a known class, it has no labels."""
    known = {label.casefold(): label for label in classes} | {label: label for label in classes}
    named = [
        next(filter(None, (known.get(part) or known.get(part.casefold()) for part in path)), None) for path in folders
    ]
    if all(named):
        return named
    own = _first_differing(folders)
    if not any(named) and any(own):
        raise InvalidInput(
            f"the folder for {split} has the classes {listed(sorted(set(filter(None, own))))}, and that for training "
            f"{listed(sorted(classes))}; name them alike",
            "/file",
        )
    return [label or other for label, other in zip(named, own, strict=True)]


def find_splits(names: Sequence[str]) -> tuple[list[Split | None], list[list[str]]]:
    """Each file's split, if it is in one, and its other folders."""
    folders = [[part.strip() for part in PurePosixPath(name).parts[:-1]] for name in names]
    return _take_splits(folders), folders


def find_classes(splits: Sequence[Split | None], folders: Sequence[list[str]], level: int | None) -> list[str | None]:
    """Each file's class, by the folder that is `level` above it, or else by the first in which the files differ."""
    if level:
        return [path[-level] if len(path) >= level else None for path in folders]
    rows: dict[Split | None, list[int]] = defaultdict(list)
    first: Split | None = "train" if "train" in splits else None
    for row, split in enumerate(splits):
        rows[first and split].append(row)
    labels: list[str | None] = [None] * len(folders)
    classes: set[str] = set()
    for split in sorted(rows, key=lambda split: split != first):
        paths = [folders[row] for row in rows[split]]
        if split == first:
            found = [None if _NO_CLASS.fullmatch(label or "") else label for label in _first_differing(paths)]
            classes = set(filter(None, found))
        else:
            found = _labels_beside(paths, classes, split) if classes and split else [None] * len(paths)
        for row, label in zip(rows[split], found, strict=True):
            labels[row] = label
    return labels


def authors_split(splits: Sequence[Split | None]) -> list[Split] | None:
    """Each file's split, if some are for training and some are not."""
    counts = Counter(splits)
    return (
        [split or "train" for split in splits] if counts["train"] and (counts["validation"] or counts["test"]) else None
    )
