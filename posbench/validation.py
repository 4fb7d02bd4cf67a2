"""Checking a user's values against type annotations, with errors that name the setting."""

from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from posbench.errors import BadInput, choose


def _no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _within(**bounds: Any) -> list[Any]:
    return [Field(**bounds), BeforeValidator(_no_booleans)]


MAX_LENGTH = 16_384

Length = Annotated[int, *_within(ge=1, le=MAX_LENGTH)]
Count = Annotated[int, *_within(ge=1, le=10_000_000)]
Seed = Annotated[int, *_within(ge=0, lt=2**32)]
Positive = Annotated[float, *_within(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, *_within(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, *_within(ge=0, le=1)]


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return TypeAdapter(annotation)
    config = ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    return TypeAdapter(annotation, config=config)


def checked(key: str, value: Any, annotation: Any) -> Any:
    """`value` in the annotation's one spelling, so that 500 and 500.0 are the same run."""
    if get_origin(annotation) is Literal:
        return choose(key, value, get_args(annotation))
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        reason = reason.partition(", unable to")[0]
        if first["type"] in ("list_type", "tuple_type") and not first["loc"]:
            raise BadInput(
                f"{key}={value} should be a list. Bare commas sweep, so use brackets: "
                f"'{key}=[{value},...]'."
            ) from None
        if isinstance(value, list) and not first["loc"] and first["type"].endswith("_type"):
            reason += ". To sweep, write the values with commas and no brackets"
        if isinstance(value, dict):
            key, value = ".".join([key, *map(str, first["loc"])]), first["input"]
        shown = "" if isinstance(value, dict) else f"={'null' if value is None else value}"
        raise BadInput(f"{key}{shown[:60]}: {reason}.") from None
