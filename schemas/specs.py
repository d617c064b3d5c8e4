"""Specs: `{"type": "adam", "lr": 0.01}`, or just `"adam"`. One `spec_union()` makes every kind."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import ConfigDict, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import core_schema

from schemas.base import Model, brief, fold, invalid, suggest

S = TypeVar("S", bound="Spec")


@dataclass(frozen=True)
class Guide:
    """What the catalog tells a student about a type. Formulas are LaTeX."""

    formula: str
    use: str
    pitfalls: list[str]
    derivative: str | None = None
    range: str | None = None
    example: dict[str, Any] = field(default_factory=dict)  # parameters for the working example
    request: dict[str, Any] = field(default_factory=dict)  # its other fields, where the kind's own don't suit


def _require_type(schema: dict[str, Any]) -> None:
    # `type` has a default so that Python can write `AdamOptimizer()`; on the wire it is what picks the class.
    schema["required"] = ["type", *schema.get("required", [])]


class Spec(Model):
    """A named formula and its parameters. A class that gives `type` a value is a type of its kind."""

    model_config = ConfigDict(json_schema_extra=_require_type)

    guide: ClassVar[Guide]
    torch_name: ClassVar[str] = ""
    aliases: ClassVar[tuple[str, ...]] = ()

    type: str

    def arguments(self, *leaving_out: str) -> dict[str, Any]:
        """The parameters, under the names that torch takes them by."""
        return {name: value for name, value in self.__dict__.items() if name != "type" and name not in leaving_out}


def _descendants(base: type[S]) -> Iterator[type[S]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)


def types_of(*bases: type[S]) -> dict[str, type[S]]:
    """Every type under these base classes, by name, in the order of definition."""
    tagged = ((spec.model_fields["type"], spec) for base in bases for spec in _descendants(base))
    return {tag.default: spec for tag, spec in tagged if not tag.is_required()}


@cache
def _with_defaults(spec: Any) -> Spec:
    default: Spec = spec.model_validate({})
    return default


def spec_union(kind: str, *bases: type[Spec]) -> GetPydanticSchema:
    """The annotation that accepts any type under `bases`, as an object or as a bare name.

    It dispatches by itself because a pydantic union would put tags in error locations and refuse bare names.
    """
    types = types_of(*bases)
    by_spelling = {fold(spelling): name for name, spec in types.items() for spelling in (name, *spec.aliases)}
    torch_names = {spec.torch_name: name for name, spec in types.items() if spec.torch_name}

    def validate(value: object, info: core_schema.ValidationInfo) -> Spec:
        if isinstance(value, bases):
            return value
        if not isinstance(value, str | dict):
            raise invalid(f'write the {kind} as a name or as {{"type": name, ...}}, not as {brief(value)}')
        fields, path = ({"type": value}, ()) if isinstance(value, str) else (value, ("type",))
        given = fields.get("type")
        if not isinstance(given, str):
            raise invalid(f"the {kind} needs a `type`. Choose from {', '.join(types)}", *path)
        if (name := by_spelling.get(fold(given))) is None:
            raise invalid(f"unknown {kind} {brief(given)}. {suggest(given, types, torch_names)}", *path)
        if len(fields) == 1:
            return _with_defaults(types[name])
        return types[name].model_validate({**fields, "type": name}, context=info.context)

    def schema(_source: object, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        bare_names = [
            spelling
            for name, spec in types.items()
            if not any(parameter.is_required() for parameter in spec.model_fields.values())
            for spelling in (name, *spec.aliases)
        ]
        forms = [*([Literal[*bare_names]] if bare_names else []), *types.values()]
        return core_schema.with_info_plain_validator_function(
            validate,
            json_schema_input_schema=handler.generate_schema(reduce(operator.or_, forms)),
            serialization=core_schema.simple_ser_schema("any"),
        )

    return GetPydanticSchema(schema)
