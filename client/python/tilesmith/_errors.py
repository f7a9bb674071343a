from collections.abc import Sequence
from typing import Any

import grpc

from ._messages import message_class, to_values
from ._types import Shortfall

_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class TilesmithError(Exception):
    """A failed call or batch item.

    `code` is a gRPC code's name, such as "FAILED_PRECONDITION". `reason` is one of error.proto's,
    such as "REASON_DOES_NOT_FIT", or None if the failure was the transport's. `field` is the path
    of the request's field at fault, and `node` the place of the graph's node at fault, if one is.
    `problem` is the message without those two. `shortfalls` has each scope that overflows, and
    `shortfall` the worst.
    """

    def __init__(
        self,
        code: str,
        message: str,
        reason: str | None = None,
        field: str = "",
        shortfall: Shortfall | None = None,
        *,
        node: int | None = None,
        problem: str = "",
        shortfalls: Sequence[Shortfall] = (),
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.reason = reason
        self.field = field
        self.shortfall = shortfall
        self.node = node
        self.problem = problem or message
        self.shortfalls = list(shortfalls)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def from_message(error: Any) -> TilesmithError:
    code = _CODE_NAMES.get(error.code, "UNKNOWN")
    detail = message_class("ErrorDetail")()
    if not any(packed.Unpack(detail) for packed in error.details):
        return TilesmithError(code, error.message)
    return TilesmithError(code, error.message, **to_values(detail))


def from_rpc(failure: Any) -> TilesmithError:
    for key, value in failure.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            return from_message(message_class("Error").FromString(value))
    return TilesmithError(failure.code().name, failure.details())
