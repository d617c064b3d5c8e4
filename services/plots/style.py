"""Colours, and how numbers and names are worded in a picture."""

import json
import math
import unicodedata
from decimal import Decimal
from itertools import accumulate

from schemas.base import spell_number
from schemas.specs import Spec

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its pale yellow.
COLOURS = BLUE, RED, GREEN, PURPLE, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, MUTED, FAINT, RULE = "#1f2328", "#59636e", "#b6bdc5", "#e9ecef"


def number(value: float, digits: int = 3, *, exponent: bool = False) -> str:
    """
    >>> [number(value) for value in (0.012345, -12345.6, 3e-9, 0.0, math.inf)]
    ['0.0123', '−12,346', '3e−9', '0', 'Infinity']
    >>> number(0.00025, exponent=True)
    '2.5e−4'
    """
    if not math.isfinite(value):
        text = str(spell_number(value))
    elif 10**digits - 1 <= abs(value) < 1e7 and not exponent:
        text = f"{value:,.0f}"
    else:
        notation = "e" if abs(value) >= 1e7 or (exponent and value) else "g"
        mantissa, _, power = f"{value + 0.0:,.{digits}{notation}}".partition("e")
        text = f"{float(mantissa):.{digits}g}e{int(power)}" if power else mantissa
    return text.replace("-", "−")


def count(value: int) -> str:
    """
    >>> [count(value) for value in (9_408, 25_557_032, 999_999, 70 * 10**9, 10**400)]
    ['9,408', '25.6 M', '1 M', '70 G', '1.00e400']
    """
    if value < 10_000:
        return f"{value:,}"
    if value >= 999.5e15:
        return f"{Decimal(value):.2e}".replace("+", "")
    thousands = int(math.log10(float(f"{value:.3g}"))) // 3
    return f"{value / 1000**thousands:.3g} {' kMGTP'[thousands]}"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 'es' if noun.endswith('s') else 's'}"


def width(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def fitted(label: object, room: int) -> str:
    """A user's text on one line of this width, without what XML or a font can't hold.

    >>> fitted("a\\x00b\\nc", 9), fitted("山鸢尾花", 6)
    ('a b c', '山鸢…')
    """
    text = json.dumps(label) if isinstance(label, bool) else str(label)[: room + 1]
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if width(text) <= room:
        return text
    return text[: sum(used < room for used in accumulate(map(width, text)))].rstrip(" ,") + "…"


def _value(value: object) -> str:
    if isinstance(value, Spec):
        return value.type
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value[:20]))}]"
    return number(value, 6) if isinstance(value, float) else fitted(value, 200)


def settings(spec: Spec, *always: str) -> str:
    """The parameters that aren't at their defaults, and those named."""
    fields = type(spec).model_fields
    shown = {name: value for name, value in spec.arguments().items() if name in always or value != fields[name].default}
    return ", ".join(f"{name} {_value(value)}" for name, value in shown.items() if value is not None)


def described(spec: Spec, *always: str) -> str:
    """
    >>> from schemas.optimizers import AdamOptimizer
    >>> described(AdamOptimizer(amsgrad=True), "lr")
    'adam (lr 0.001, amsgrad true)'
    """
    return f"{spec.type} ({given})" if (given := settings(spec, *always)) else spec.type


def shape_text(shape: list[int] | tuple[int, ...]) -> str:
    return " × ".join(map(str, shape)) or "scalar"
