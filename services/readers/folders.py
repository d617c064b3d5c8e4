"""What the folders of an archive say about each file: its class, and whether it is for training."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from schemas.base import listed
from schemas.datasets import Split
from schemas.errors import InvalidInput

_SPLIT_WORDS: dict[Split, str] = {
    "train": "train(ing)?|训练",
    "validation": "val(id(ation)?)?|dev|验证",
    "test": "test(ing)?|eval(uation)?|测试",
}
_SPLITS = {
    split: re.compile(rf"(?<![a-z])({words})(set|data|labels)?(?![a-z])") for split, words in _SPLIT_WORDS.items()
}
_WITHOUT_LABELS = re.compile(r"(?i)(.*[ _-])?(unsup|unlabell?ed|pred(ict(ions?)?)?|inference)([ _-].*)?")
_CONTAINER = r"(jpeg)?images?|imgs?|photos|files|data|masks?|labels?|annotations?|thumbnails|originals?"
_NO_CLASS = re.compile(rf"(?i){_CONTAINER}|(.*[ _-])?(images?|part|batch|chunk|shard|fold)[ _-]?\d+")
_FILLER = re.compile(rf"{_CONTAINER}|sets?|split|集|[\W\d_]")

Path = list[str]  # a file's folders, from the outermost


def _plain(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def split_named(name: str) -> Split | None:
    """
    >>> split_named("TrainImages"), split_named("seg_val"), split_named("contest")
    ('train', 'validation', None)
    """
    return next((split for split, pattern in _SPLITS.items() if pattern.search(_plain(name))), None)


def _subfolders(paths: Sequence[Path], level: int) -> dict[str, set[str]]:
    """The folders at a level, and those within each. An empty name stands for its own files."""
    below: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        if len(path) > level:
            below[path[level]].add("".join(path[level + 1 : level + 2]))
    return below


def _are_splits(below: Mapping[str, set[str]]) -> bool:
    """Tells train and seg_test from the classes bullet_train and test_tube."""
    splits = {name: split for name in below if (split := split_named(name))}
    others = [name for name in below if name not in splits and not _WITHOUT_LABELS.fullmatch(name)]
    if len(below) < 2 or not splits:
        return False
    kinds, hold_classes = set(splits.values()), any(len(below[name] - {""}) > 1 for name in splits)
    if (hold_classes and len(kinds) > 1) or (not others and any(below[name] != {""} for name in splits)):
        return True
    rests = {_FILLER.sub("", _SPLITS[split].sub("", _plain(name))) for name, split in splits.items()}
    return len(rests) == 1 and (("train" in kinds and not others) or len(kinds) > 1)


def _ambiguous(found: str) -> InvalidInput:
    way_out = "set `class_level` to 1 if the folder that holds a file names its class, or to 2 for the one above"
    return InvalidInput(f"{found}; {way_out}", "/file")


def _check_classes(below: Mapping[str, set[str]]) -> None:
    """Refuse folders that may not be the classes, or whose subfolders may as well be."""
    names = listed(sorted(below))
    if all(map(_NO_CLASS.fullmatch, below)):
        raise _ambiguous(f"the folders {names} don't look like classes")
    inner = {name: {sub for sub in subs if sub and not _NO_CLASS.fullmatch(sub)} for name, subs in below.items()}
    shared = set.intersection(*inner.values())
    if len(shared) > 1 and all(2 * len(shared) > len(subs) for subs in inner.values()):
        raise _ambiguous(f"each of {names} holds the folders {listed(sorted(shared))}")
    nested = [name for name, subs in inner.items() if len(subs) > 1 and "" not in below[name]]
    if len(nested) == 1 and (inner[nested[0]] & below.keys() or split_named(nested[0])):
        raise _ambiguous(
            f"of the folders {names}, only {listed(nested)} holds others: {listed(sorted(inner[nested[0]]))}"
        )


def _first_differing(paths: Sequence[Path]) -> list[str | None]:
    """Each path's first folder that the others don't all share. A file beside the folders has none."""
    for level in range(max(map(len, paths), default=0)):
        if len(below := _subfolders(paths, level)) > 1:
            _check_classes(below)
            return [path[level] if len(path) > level else None for path in paths]
    return [None] * len(paths)


def _own_classes(paths: Sequence[Path], level: int | None) -> list[str | None]:
    return [path[-level] if len(path) >= level else None for path in paths] if level else _first_differing(paths)


def _known_classes(paths: Sequence[Path], level: int | None, classes: set[str], part: str) -> list[str | None]:
    """The classes in a part that isn't for training. If none of its folders is a known class, it has no labels."""
    known = {label.casefold(): label for label in classes} | {label: label for label in classes}
    named = [
        next(filter(None, (known.get(name) or known.get(name.casefold()) for name in path)), None) for path in paths
    ]
    if all(named):
        return named
    own = _own_classes(paths, level)
    if any(named):
        return [label or other for label, other in zip(named, own, strict=True)]
    if len(unknown := set(filter(None, own))) > 1:
        detail = f"the folder {listed([part])} has the classes {listed(sorted(unknown))}, and that for training"
        raise InvalidInput(f"{detail} {listed(sorted(classes))}; name them alike", "/file")
    return named


class Folders:
    """Where some files are. A *part* is a folder at the level of train and test, if there is such a level."""

    def __init__(self, names: Sequence[str]) -> None:
        self._paths = [[name.strip() for name in PurePosixPath(path).parts[:-1]] for path in names]
        levels = range(max(map(len, self._paths), default=0))
        level = next((level for level in levels if _are_splits(_subfolders(self._paths, level))), None)
        self._parts = [path.pop(level) if level is not None and len(path) > level else "" for path in self._paths]
        by_part = {part: split_named(part) for part in set(self._parts)}
        self.splits = [by_part[part] for part in self._parts]

    def _is_unlabelled(self, row: int) -> bool:
        return any(map(_WITHOUT_LABELS.fullmatch, [self._parts[row], *self._paths[row][-1:]]))

    def classes(self, level: int | None) -> list[str | None]:
        """Each file's class: by the folder that is `level` above it, or else by the first in which the files differ."""
        has_train, groups = "train" in self.splits, defaultdict(list)
        for row, (part, split) in enumerate(zip(self._parts, self.splits, strict=True)):
            if not self._is_unlabelled(row) and (split or not has_train):
                groups[part if has_train and split != "train" else None].append(row)
        labels: list[str | None] = [None] * len(self._paths)
        classes: set[str] = set()
        for group, rows in sorted(groups.items(), key=lambda item: item[0] is not None):
            paths = [self._paths[row] for row in rows]
            found = (
                _own_classes(paths, level)
                if group is None
                else _known_classes(paths, level, classes, group)
                if classes
                else []
            )
            classes = classes or set(filter(None, found))
            for row, label in zip(rows, found, strict=False):
                labels[row] = label
        return labels

    def strays(self, labels: Sequence[str | None]) -> list[int]:
        """The files that have no class, in a part whose other files have one."""
        labelled = {part for part, label in zip(self._parts, labels, strict=True) if label}
        rows = (row for row, label in enumerate(labels) if not label and self._parts[row] in labelled)
        return [row for row in rows if not self._is_unlabelled(row)]


def authors_split(splits: Sequence[Split | None]) -> list[Split] | None:
    """Each file's split, if some are for training and some are not."""
    counts = Counter(splits)
    is_split = counts["train"] and (counts["validation"] or counts["test"])
    return [split or "train" for split in splits] if is_split else None
