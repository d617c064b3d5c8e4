"""The base of every body, and the scalar types that they share."""

import difflib
import json
import math
import reprlib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError
from typing_extensions import TypeAliasType

T = TypeVar("T")

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def spell_number(value: float) -> float | str:
    """Give a number as it travels: JSON has no way to write the non-finite ones."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _read_number(value: object) -> object:
    return NON_FINITE.get(value, value) if type(value) is str else value


def _whole(value: object) -> object:
    # JSON has one kind of number, and people write 1e5.
    return int(value) if type(value) is float and value.is_integer() else value


def integer(low: int, high: int) -> tuple[Any, ...]:
    """Annotations for a whole number within bounds. No integer field goes unbounded."""
    return Field(ge=low, le=high), BeforeValidator(_whole)


NonFinite = TypeAliasType("NonFinite", Literal["NaN", "Infinity", "-Infinity"])
Number = Annotated[
    float,
    Field(allow_inf_nan=True),
    BeforeValidator(_read_number, json_schema_input_type=float | NonFinite),
    PlainSerializer(spell_number),
]
# An exact count that may pass 64 bits. orjson writes no such int, so the wire writes it from a Decimal.
Tally = Annotated[int, PlainSerializer(lambda count: count if abs(count) < 2**63 else Decimal(count))]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]

MAX_SIZE = 2**31 - 1
MAX_RANK = 16
Count = Annotated[int, *integer(1, MAX_SIZE)]
Size = Annotated[int, *integer(0, MAX_SIZE)]
Index = Annotated[int, *integer(-MAX_SIZE, MAX_SIZE)]
Axis = Annotated[int, *integer(-MAX_RANK, MAX_RANK - 1)]
Seed = Annotated[int, *integer(0, 2**63 - 1)]
Shape = Annotated[list[Size], Field(max_length=MAX_RANK)]

FloatDtype = Literal["float64", "float32", "float16", "bfloat16"]
Encoding = Literal["list", "base64"]

# A part of a reply that is left out, not null, when it wasn't asked for or doesn't apply.
Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


class _JsonRepr(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        return json.dumps(x) if x is None or isinstance(x, bool) else super().repr1(x, level)


_brief = _JsonRepr()
_brief.maxlevel, _brief.maxstring = 2, 60


def brief(value: object) -> str:
    """Quote a user's value in a message, however large it is."""
    return _brief.repr(value).encode(errors="replace").decode()


def listed(values: Iterable[object]) -> str:
    """Quote the first few of a user's values in a message.

    >>> listed(["a", "b"]), listed(range(99))
    ("'a', 'b'", '0, 1, 2, 3, 4, 5, ...')
    """
    return brief(list(islice(values, _brief.maxlist + 1)))[1:-1]


def fold(name: str) -> str:
    """Drop what doesn't matter in a name.

    >>> fold("Leaky-ReLU") == fold("leaky_relu")
    True
    """
    return name.lower().replace("_", "").replace("-", "")


def suggest(name: str, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """Say what a wrong name may have meant, and what the choices are.

    >>> suggest("slope", ["negative_slope", "type"])
    "Did you mean 'negative_slope'? Choose from negative_slope, type"
    """
    names = list(names)
    spellings = {fold(spelling): meant for spelling, meant in (aliases or {}).items()} | {fold(n): n for n in names}
    folded = fold(name[:100])
    near = difflib.get_close_matches(folded, spellings, cutoff=0.65)
    near += [spelling for spelling in spellings if len(folded) > 2 and folded in spelling]
    guesses = [spellings[folded]] if folded in spellings else list(dict.fromkeys(spellings[s] for s in near))[:3]
    question = f"Did you mean {' or '.join(map(repr, guesses))}? " if guesses else ""
    return f"{question}Choose from {', '.join(names)}"


def invalid(detail: str, *path: str | int) -> ValidationError:
    """An error for a validator to raise, located below the value that it validates."""
    error = PydanticCustomError("invalid", "{detail}", {"detail": detail})
    return ValidationError.from_exception_data("request", [{"type": error, "loc": path, "input": None}])


def written_as(forms: str) -> WrapValidator:
    """Replace a union's errors, one for each form that didn't fit, by one that lists the forms."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise invalid(f"expected {forms}, but got {brief(value)}") from None

    return WrapValidator(validate)


class Model(BaseModel):
    """Something a user writes. Nothing is coerced, and an unknown field is answered with the nearest known ones."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for name in data:
                if name not in cls.__pydantic_fields__:
                    raise invalid(f"unknown field {brief(name)}. {suggest(name, cls.__pydantic_fields__)}", name[:100])
        return data


def example(**body: Any) -> ConfigDict:
    """The config that gives a request its working example in OpenAPI."""
    return ConfigDict(json_schema_extra={"examples": [body]})


class Reply(BaseModel):
    """Something the service answers."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Notice(Reply):
    """Explains an answer that is correct but surprising."""

    code: str
    detail: str


class PageQuery(BaseModel):
    """Which part of a list to return."""

    limit: int = Field(100, ge=1, le=1000)
    after: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="The `next` of the page before.")


class Page(Reply, Generic[T]):
    """One part of a list."""

    items: list[T]
    next: str | None
