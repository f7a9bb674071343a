"""Generates kernels, compiles them for the emulator, and launches them.

The cache holds a library under the hash of each kernel's text; kernels that were compiled together
link to one file. It also holds the private daemon's texts. A server may have been upgraded, so each
process asks that again.
"""

import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._client import Client, Ranges, Values
from .._errors import TilesmithError
from .._messages import message_class, to_message
from ._errors import EmulatorError
from ._options import Options
from ._processes import Emulator, connect, emulator, find_program

# The compiler takes about as long over the emulator's headers as over a few kernels.
_LEAST_KERNELS_IN_UNIT = 4


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _build(program: str) -> tuple[int, int]:
    """What tells one build of a program from another."""
    status = os.stat(find_program(program))
    return status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Another process sees either no file in the cache, or a whole one."""
    # The cache holds code that is run, so only its owner may change it.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


def _workers() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    graph: Values
    source: str
    # Its tiling function. It is empty if the daemon could prove none, and then tiles each shape.
    header: str
    library: Path

    def launch(self, options: Options, dims: Mapping[str, int],
               inputs: Sequence[bytes]) -> list[bytes]:
        request = to_message("TileRequest", {"kernel": {"graph": self.graph}, "dims": dims})
        try:
            return emulator().call("launch", options.soc, self.library, self.name,
                                   request.SerializeToString(), self._tile(options, dims), *inputs)
        except EmulatorError as error:
            source = self.library.with_suffix(".asc")
            raise EmulatorError(f"{error}; the source is {source}") from None

    def _tile(self, options: Options, dims: Mapping[str, int]) -> bytes:
        if self.header:
            order = re.findall(r"^ \*   dims\[\d+\]: (\w+),", self.header, re.MULTILINE)
            sizes = [dims[name] for name in order]
            return emulator().call("tile", options.soc, self.library, self.name, *sizes)[0]
        with connect(options) as client:
            plan: Values = client.tile(options.soc, {"graph": self.graph}, dims)["plan"]
        fields = ("tiling_key", "block_dim", "workspace_bytes", "tiling_data")
        return message_class("Plan")(**{name: plan[name] for name in fields}).SerializeToString()


_generated: dict[str, Kernel] = {}


def _ask(client: Client, soc: str, graph: Values, name: str, ranges: Ranges) -> list[str]:
    """The source and the header."""
    try:
        answer = client.generate_kernel(soc, {"graph": graph}, name, ranges)
    except TilesmithError as error:
        if not ranges or error.reason in (None, "REASON_BUSY", "REASON_STOPPED"):
            raise
        answer = client.generate_kernel(soc, {"graph": graph}, name)
    files = {file["path"]: file["content"] for file in answer["files"]}
    return [files[f"{name}.asc"], files.get(f"{name}_tiling.h", "")]


def _generate(client: Client, options: Options, graph: Values, ranges: Ranges) -> Kernel:
    name = "kernel_" + _hash(graph, ranges)[:12]
    if options.server is not None:
        source, header = _ask(client, options.soc, graph, name, ranges)
    else:
        saved = options.cache / f"{_hash(graph, ranges, options.soc, _build('tilesmithd'))}.json"
        if not saved.exists():
            texts = _ask(client, options.soc, graph, name, ranges)
            with _draft_of(saved) as draft:
                draft.write_text(json.dumps(texts))
        source, header = json.loads(saved.read_text())
    # The emulator's headers are inside the program.
    key = _hash(source, header, _build("tilesmith"), os.environ.get("CXX"))
    return Kernel(name, graph, source, header, options.cache / f"{key}.so")


def generate(options: Options, requests: Sequence[Values], ranges: Ranges) -> list[Kernel]:
    """The kernel for each TileRequest. Equal requests give the same object."""
    wanted = {}
    keys = []
    for request in requests:
        graph = request["kernel"]["graph"]
        # A dim that the model lacks stands for a static size.
        own_ranges = {dim: ranges.get(dim, {"min": size, "max": size})
                      for dim, size in request["dims"].items()}
        keys.append(_hash(graph, own_ranges, options.soc, options.server, str(options.cache)))
        if keys[-1] not in _generated:
            wanted[keys[-1]] = (graph, own_ranges)
    if wanted:
        with connect(options) as client, ThreadPoolExecutor(_workers()) as pool:
            kernels = pool.map(lambda each: _generate(client, options, *each), wanted.values())
            _generated.update(zip(wanted, kernels))
    return [_generated[key] for key in keys]


def _compile_unit(options: Options, kernels: Sequence[Kernel]) -> None:
    parts: list[Any] = []
    for kernel in kernels:
        tensors = len(kernel.graph["inputs"]) + len(kernel.graph["outputs"])
        parts += [kernel.name, tensors, kernel.source, kernel.header]
    first, *others = kernels
    with contextlib.closing(Emulator()) as compiler, _draft_of(first.library) as draft:
        compiler.call("compile", options.soc, draft, *parts)
    for kernel in others:
        with _draft_of(kernel.library) as draft:
            os.link(first.library, draft)
    for kernel in kernels:
        kernel.library.with_suffix(".asc").write_text(kernel.source)


def compile_missing(options: Options, kernels: Iterable[Kernel]) -> None:
    missing = [kernel for kernel in dict.fromkeys(kernels) if not kernel.library.exists()]
    if not missing:
        return
    count = max(1, min(_workers(), len(missing) // _LEAST_KERNELS_IN_UNIT))
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda unit: _compile_unit(options, missing[unit::count]), range(count)))
