import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._client import Tls


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilesmith"


@dataclass(frozen=True)
class Options:
    """docs/pytorch.md describes each."""

    soc: str = "Ascend910B2"
    server: str | None = None
    tls: Tls | None = None
    strict: bool = False
    out: Path | None = None
    cache: Path = field(default_factory=_default_cache)


_TYPES: dict[str, tuple[Any, str]] = {
    "soc": (str, "a chip's name"),
    "server": (str, 'an address, such as "127.0.0.1:50051"'),
    "tls": (Tls, "a tilesmith.Tls"),
    "strict": (bool, "True or False"),
    "out": ((str, os.PathLike), "a folder's path"),
    "cache": ((str, os.PathLike), "a folder's path"),
}


def read_options(given: Mapping[str, Any] | None) -> Options:
    """None stands for an option's default."""
    values: dict[str, Any] = {}
    for name, value in (given or {}).items():
        if name not in _TYPES:
            raise ValueError(f"tilesmith has no option {name!r}; it has {', '.join(_TYPES)}")
        if value is None:
            continue
        types, description = _TYPES[name]
        if not isinstance(value, types) or value == "":
            raise ValueError(f"tilesmith's option {name!r} is {value!r}; give {description}")
        values[name] = Path(value).absolute() if name in ("out", "cache") else value
    if "tls" in values and "server" not in values:
        raise ValueError("tilesmith's option 'tls' needs a 'server'; a private daemon has no TLS")
    return Options(**values)
