"""Generates kernels, compiles them for the emulator, and launches them.

A kernel is generated once in a process, and compiled once on a machine: the cache holds a library
under the hash of each kernel's text. Kernels that were compiled together link to one file.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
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


def _generate(client: Client, options: Options, graph: Values, ranges: Ranges) -> Kernel:
    name = "kernel_" + _hash(graph, ranges)[:12]
    try:
        answer = client.generate_kernel(options.soc, {"graph": graph}, name, ranges)
    except TilesmithError as error:
        if not ranges or error.reason in (None, "REASON_BUSY", "REASON_STOPPED"):
            raise
        answer = client.generate_kernel(options.soc, {"graph": graph}, name)
    files = {file["path"]: file["content"] for file in answer["files"]}
    source, header = files[f"{name}.asc"], files.get(f"{name}_tiling.h", "")
    # The emulator's headers are inside the program.
    program = os.stat(find_program("tilesmith"))
    key = _hash(source, header, program.st_size, program.st_mtime_ns, os.environ.get("CXX"))
    return Kernel(name, graph, source, header, options.cache / f"{key}.so")


def generate(options: Options, requests: Sequence[Values], ranges: Ranges) -> list[Kernel]:
    """The kernel for each TileRequest. Equal requests give the same object."""
    wanted = {}
    keys = []
    for request in requests:
        graph = request["kernel"]["graph"]
        own_ranges = {dim: ranges[dim] for dim in request["dims"]}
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
    compiler = Emulator()
    with tempfile.TemporaryDirectory(dir=options.cache) as folder:
        library, link = Path(folder, "library"), Path(folder, "link")
        try:
            compiler.call("compile", options.soc, library, *parts)
        finally:
            compiler.stop()
        for kernel in kernels:
            kernel.library.with_suffix(".asc").write_text(kernel.source)
            # Another process sees either no library or a whole one.
            os.link(library, link)
            link.replace(kernel.library)


def compile_missing(options: Options, kernels: Iterable[Kernel]) -> None:
    missing = [kernel for kernel in dict.fromkeys(kernels) if not kernel.library.exists()]
    if not missing:
        return
    # The libraries are run, so only their owner may change them.
    options.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    count = max(1, min(_workers(), len(missing) // _LEAST_KERNELS_IN_UNIT))
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda unit: _compile_unit(options, missing[unit::count]), range(count)))
