import json
import ssl
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, cast

import grpc

from ._errors import TilesmithError, from_message, from_rpc
from ._messages import message_class, to_message, to_values
from ._types import OccupancyResponse, TileResponse

Values = Mapping[str, Any]
Platform = str | Values
Ranges = Mapping[str, Values]

_SERVICE = "tilesmith.v1.TilingService"

# The C++ client's policy; client.cc gives the reasons.
_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.02s",
    "maxBackoff": "1s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": ""},
    "methodConfig": [{"name": [{"service": _SERVICE}], "retryPolicy": _RETRY_POLICY}],
}
_CHANNEL_OPTIONS = {
    "grpc.service_config": json.dumps(_SERVICE_CONFIG),
    "grpc.max_receive_message_length": -1,
    "grpc.per_rpc_retry_buffer_size": 32 << 20,
    "grpc.max_reconnect_backoff_ms": 5000,
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_http_proxy": 0,
}


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files, and the name in the server's certificate if it is not the target's host.

    Without `ca`, the system's authorities are trusted. `cert` and `key` are the client's own.
    """

    ca: str | PathLike[str] | None = None
    cert: str | PathLike[str] | None = None
    key: str | PathLike[str] | None = None
    server_name: str | None = None


def _read_pem(path: str | PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    pem = Path(path).read_bytes()
    if b"-----BEGIN " not in pem:
        raise ValueError(f"{path} is not a PEM file")
    return pem


def _check_key_pair(cert: str | PathLike[str], key: str | PathLike[str]) -> None:
    """gRPC would report a bad pair only as "empty address list", and only when a call is made."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise ValueError(
            f"the key {key} does not match the certificate {cert}, or is encrypted or damaged"
        ) from None


def _open_channel(target: str, tls: Tls | None) -> Any:
    options = list(_CHANNEL_OPTIONS.items())
    if tls is None:
        return grpc.insecure_channel(target, options)
    if (tls.cert is None) != (tls.key is None):
        raise ValueError("give both the client's certificate and its key, or neither")
    if tls.server_name:
        options.append(("grpc.ssl_target_name_override", tls.server_name))
    credentials = grpc.ssl_channel_credentials(*map(_read_pem, (tls.ca, tls.key, tls.cert)))
    if tls.cert is not None and tls.key is not None:
        _check_key_pair(tls.cert, tls.key)
    return grpc.secure_channel(target, credentials, options)


def _with_platform(request: Values) -> Values:
    platform = request.get("platform")
    return {**request, "platform": {"soc": platform}} if isinstance(platform, str) else request


class Client:
    """Calls TilingService. Thread-safe.

    Requests are dicts and lists, keyed as in the protos or in their JSON, and a platform may be
    just a chip's name. A dtype is a name, or one of PyTorch's or NumPy's. Answers are keyed as in
    the protos. A refusal or an outage raises TilesmithError; an unknown key or a value of the wrong
    type raises ValueError.
    """

    def __init__(
        self, target: str = "127.0.0.1:50051", *, tls: Tls | None = None, timeout: float = 10.0
    ) -> None:
        """`target` is a gRPC target. `timeout` is in seconds, for one call with its retries."""
        self._channel = _open_channel(target, tls)
        self._timeout = timeout

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def tile(
        self,
        platform: Platform,
        kernel: Values,
        dims: Mapping[str, int] | None = None,
        options: Values | None = None,
    ) -> TileResponse:
        response = self._call("Tile", platform=platform, kernel=kernel, dims=dims, options=options)
        return cast(TileResponse, to_values(response))

    def batch_tile(
        self,
        requests: Iterable[Values],
        platform: Platform | None = None,
        kernel: Values | None = None,
    ) -> list[TileResponse | TilesmithError]:
        """A bad item's error takes its place in the list, and is not raised."""
        items = [_with_platform(request) for request in requests]
        response = self._call("BatchTile", requests=items, platform=platform, kernel=kernel)
        return [
            from_message(result.error) if result.HasField("error") else to_values(result.response)
            for result in response.results
        ]

    def describe_kernel(
        self, platform: Platform, kernel: Values, ranges: Ranges | None = None
    ) -> list[dict[str, Any]]:
        """`ranges` maps a dim to its "min" and "max"."""
        response = self._call("DescribeKernel", platform=platform, kernel=kernel, ranges=ranges)
        return [to_values(variant) for variant in response.variants]

    def generate_kernel(
        self, platform: Platform, kernel: Values, name: str = "", ranges: Ranges | None = None
    ) -> dict[str, Any]:
        """The answer has `files`, each a `path` and a `content`, and `max_workspace_bytes`."""
        response = self._call(
            "GenerateKernel", platform=platform, kernel=kernel, name=name, ranges=ranges
        )
        return dict(to_values(response))

    def plan_model(
        self,
        platform: Platform,
        graph: Values,
        dims: Mapping[str, int] | None = None,
        options: Values | None = None,
    ) -> dict[str, Any]:
        response = self._call(
            "PlanModel", platform=platform, graph=graph, dims=dims, options=options
        )
        return dict(to_values(response))

    def compute_occupancy(
        self, platform: Platform, space: Values, dims: Mapping[str, int] | None = None
    ) -> OccupancyResponse:
        response = self._call("ComputeOccupancy", platform=platform, space=space, dims=dims)
        return cast(OccupancyResponse, to_values(response))

    def plan_call(
        self, platform: Platform, node: Values, inputs: Sequence[Values], **settings: Any
    ) -> dict[str, Any]:
        """`settings` are PlanCallRequest's `partial`, `source` and `padded_rows`."""
        response = self._call("PlanCall", platform=platform, node=node, inputs=inputs, **settings)
        return dict(to_values(response))

    def list_platforms(self) -> list[dict[str, Any]]:
        return [to_values(platform) for platform in self._call("ListPlatforms").platforms]

    def list_ops(self, platform: Platform | None = None) -> list[dict[str, Any]]:
        return [to_values(op) for op in self._call("ListOps", platform=platform).ops]

    def _call(self, method: str, **fields: Any) -> Any:
        request = to_message(f"{method}Request", _with_platform(fields))
        call = self._channel.unary_unary(f"/{_SERVICE}/{method}")
        try:
            answer = call(request.SerializeToString(), timeout=self._timeout)
        except grpc.RpcError as failure:
            raise from_rpc(failure) from None
        return message_class(f"{method}Response").FromString(answer)
