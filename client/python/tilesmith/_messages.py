"""Python values to and from the API's messages.

The messages are made from a descriptor set, since generated modules would tie the package to one
range of Protobuf releases.
"""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, json_format, message_factory

_API = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files(__package__).joinpath("api.binpb").read_bytes()
)
_CLASSES = message_factory.GetMessages(_API.file)


def message_class(name: str) -> Any:
    return _CLASSES[f"tilesmith.v1.{name}"]


def to_message(name: str, values: Mapping[str, Any]) -> Any:
    """Raises ValueError, naming the field, for an unknown key or a value of the wrong type."""
    try:
        return json_format.ParseDict(_as_json(values), message_class(name)())
    except (json_format.ParseError, TypeError) as error:
        raise ValueError(str(error)) from None


def to_json(name: str, values: Mapping[str, Any]) -> str:
    """As the `tilesmith` command reads it."""
    return f"{json_format.MessageToJson(to_message(name, values))}\n"


def _dtype_name(value: Any) -> str | None:
    """For a dtype of PyTorch's or NumPy's. Whoever has one has imported its module."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if numpy and isinstance(value, type) and issubclass(value, numpy.generic):
        value = numpy.dtype(value)
    is_dtype = any(module and isinstance(value, module.dtype) for module in (torch, numpy))
    return str(value) if is_dtype else None


def _as_json(value: Any) -> Any:
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if name := _dtype_name(value):
        return name
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return _as_json(value.tolist())
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return [_as_json(item) for item in value]
    return value


def to_values(message: Any) -> Any:
    """A dict with every field, None where one is unset. Of a oneof, it has the chosen member."""
    values: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        oneof = field.containing_oneof
        if isinstance(value, Mapping):
            values[field.name] = dict(sorted(value.items()))
        elif isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
            values[field.name] = [_to_value(field, item) for item in value]
        elif not (oneof or field.message_type) or message.HasField(field.name):
            values[field.name] = _to_value(field, value)
        elif not oneof or len(oneof.fields) == 1:  # An optional field is a oneof of one.
            values[field.name] = None
    return values


def _to_value(field: Any, value: Any) -> Any:
    if field.message_type:
        return to_values(value)
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else str(value)
    return value
