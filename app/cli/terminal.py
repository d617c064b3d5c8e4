"""What the commands print. Results go to standard output, all else to standard error, and text is only ever text."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

Json = dict[str, Any]

# Control characters other than tabs and line ends, marks that reorder what follows them, and halves of characters.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 10_000


def harmless(text: str) -> str:
    r"""Spell out what a terminal would obey.

    >>> print(harmless("\x1b[2J猫"))
    \x1b[2J猫
    """
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def console(stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(message: str, style: str = "") -> None:
    """Tell the user something that isn't the command's result."""
    console(stderr=True).print(Text(harmless(message), style), soft_wrap=True)


def warn_of(reply: Json) -> None:
    for warning in reply.get("warnings", ()):
        say(f"Warning: {warning['detail']}", "yellow")


def brief(value: object) -> str:
    """A value on one line.

    >>> [brief(value) for value in (1234567, 0.123456, 123456.7, None, [8, 10])]
    ['1,234,567', '0.1235', '123,457', '', '[8, 10]']
    """
    match value:
        case None:
            return ""
        case str():
            return harmless(value).replace("\n", r"\n").replace("\t", r"\t")
        case float():
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
        case int() if not isinstance(value, bool):
            return f"{value:,}"
    return brief(json.dumps(value, ensure_ascii=False))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_facts(facts: Mapping[str, object]) -> None:
    """A name and a value on each line, leaving out the values that are None."""
    known = {name: value for name, value in facts.items() if value is not None}
    width, output = max(map(len, known)) + 2, console()
    for name, value in known.items():
        output.print(Text.assemble((name.ljust(width), "dim"), brief(value)), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers go to the right. The first column, which names the row, is never broken."""
    table, rows = Table(box=None, pad_edge=False), list(rows)
    for index, header in enumerate(headers):
        is_number = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(header, justify="right" if is_number else "left", no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*(Text(brief(value)) for value in row))
    console().print(table)
