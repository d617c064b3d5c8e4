"""Columns' names: making them unique, and finding the one that a user means."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from schemas.base import Notice, brief, listed, suggest
from schemas.errors import InvalidInput

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|idx|row|#|unnamed: 0|__index_level_0__)$|编号$|序号$)|[a-z](Id|ID)$"
)


def fold(name: str) -> str:
    """Drop what doesn't matter in a column's name."""
    return " ".join(name.casefold().replace("_", " ").removeprefix("#").split())


def find_columns(wanted: Collection[str], names: Iterable[str]) -> list[str | None]:
    """The one of `names` that each wanted name means. No column stands in for another that is wanted too.

    >>> find_columns(["a", "A", "b_c"], ["B c", "a"])
    ['a', None, 'B c']
    """
    present, exact = dict.fromkeys(names), set(wanted)
    if exact <= present.keys():
        return list(wanted)
    folded = {fold(name): name for name in reversed(present) if name not in exact}
    return [name if name in present else folded.get(fold(name)) for name in wanted]


def find_column(name: str, names: Collection[str]) -> str | None:
    return name if name in names else find_columns([name], names)[0]


def column_named(name: str, names: Collection[str], pointer: str) -> str:
    """The column that a field of a request names."""
    if (found := find_column(name, names)) is None:
        choices = suggest(name, names).removesuffix(", ".join(names)) + listed(list(names)[:6])
        more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
        raise InvalidInput(f"there is no column {brief(name)}. {choices}{more}", pointer)
    return found


def unique_names(written: Sequence[str | None], stated: Sequence[str] | None = None) -> tuple[list[str], list[Notice]]:
    """A different name for each column, from the `stated` names if there are any, and else from those `written`."""
    if stated is not None and len(stated) != len(written):
        detail = f"this has {len(stated)} names, but the table has {len(written)} columns; give one for each"
        raise InvalidInput(detail, "/options/column_names")
    cells = stated or written
    wanted = [" ".join((cell or "").split())[:990] or f"column_{i}" for i, cell in enumerate(cells, start=1)]
    names, taken, seen = [], set(wanted), Counter[str]()
    for name in wanted:
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    renamed = [new for new, old in zip(names, wanted, strict=True) if new != old]
    detail = f"some columns had the same name, so the later ones are called {listed(renamed)}"
    return names, [Notice(code="renamed_columns", detail=detail)] if renamed else []
