"""A dict whose order survives a rollover. Temporal's JSON converter sorts the keys of an object."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, SerializerFunctionWrapHandler, WrapSerializer

T = TypeVar("T")


def _as_pairs(value: Any, serialise: SerializerFunctionWrapHandler) -> Any:
    return list(serialise(value).items())


def _from_pairs(value: Any) -> Any:
    return dict(value)


Ordered = Annotated[dict[str, T], BeforeValidator(_from_pairs), WrapSerializer(_as_pairs)]
