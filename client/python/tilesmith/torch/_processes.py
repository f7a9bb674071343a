"""The programs that the back end starts: a private daemon, and the emulator.

Each ends when its standard input closes, so neither outlives Python, however that ends.
"""

import atexit
import contextlib
import json
import os
import shutil
import struct
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from typing import IO, cast

from .._client import Client
from ._errors import EmulatorError
from ._options import Options

# The daemon's budgets end a call long before this.
_TIMEOUT_SECONDS = 600
_EXIT_NOTHING_PLANNED = 3
_WATCHDOG = '"$@" & exec 2>/dev/null; read -r _; kill $!; wait'
_WORD = struct.Struct("=Q")


def find_program(name: str) -> str:
    """In $TILESMITH_BIN, or else on PATH, beside Python, or in the build of this checkout."""
    folders = [os.environ.get("TILESMITH_BIN", "")]
    if not folders[0]:
        build = Path(__file__).parent / "../../../../build/release/bin"
        folders = [*os.get_exec_path(), os.path.dirname(sys.executable), str(build)]
    if (path := shutil.which(name, path=os.pathsep.join(folders))) is None:
        raise FileNotFoundError(
            f"tilesmith.torch needs the program {name}; put it on PATH, or set TILESMITH_BIN to "
            "its folder"
        )
    return os.path.abspath(path)


def local_environment() -> dict[str, str]:
    """Without the settings that would send the `tilesmith` command to some other daemon."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith(("TILESMITH_SERVER", "TILESMITH_TLS_"))}


class _Daemon:
    def __init__(self) -> None:
        command = [find_program("tilesmithd"), "--listen=127.0.0.1:0", "--log_calls=none",
                   "--drain_timeout=0s"]
        # In a session of its own, it survives a Ctrl-C that Python survives.
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", *command], stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True)
        with cast(IO[bytes], self._process.stderr) as log:
            line = log.readline().decode(errors="replace")
        if '"event":"listening"' not in line:
            self.stop()
            raise RuntimeError(f"{command[0]} did not start: {line.strip() or 'it said nothing'}")
        self.address: str = json.loads(line)["address"]

    def stop(self) -> None:
        self._process.communicate(b"\n")


class Emulator:
    """A `tilesmith emulate`; client/run/emulate_command.h has the protocol."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def call(self, *parts: bytes | str | int | Path) -> list[bytes]:
        message = [part if isinstance(part, bytes) else os.fsencode(str(part)) for part in parts]
        with self._lock:
            try:
                error, *results = self._exchange(message)
            except (BrokenPipeError, struct.error):
                self.close()
                raise EmulatorError("`tilesmith emulate` ended without an answer") from None
            except BaseException:
                self.close()  # Or else the next call would read the answer to this one.
                raise
        if error:
            raise EmulatorError(error.decode(errors="replace"))
        return results

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def _exchange(self, message: list[bytes]) -> list[bytes]:
        if self._process is None:
            self._process = subprocess.Popen(
                [find_program("tilesmith"), "emulate"], stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, env=local_environment(), start_new_session=True)
        requests = cast(IO[bytes], self._process.stdin)
        replies = cast(IO[bytes], self._process.stdout)
        requests.write(_WORD.pack(len(message)))
        for part in message:
            requests.writelines([_WORD.pack(len(part)), part])
        requests.flush()

        def read_word() -> int:
            return int(_WORD.unpack(replies.read(_WORD.size))[0])

        return [replies.read(read_word()) for _ in range(read_word())]


class _Shared:
    """What this process has started."""

    def __init__(self) -> None:
        self.emulator = Emulator()
        self.daemon: _Daemon | None = None
        self.lock = threading.Lock()

    def stop(self) -> None:
        self.emulator.close()
        if self.daemon is not None:
            self.daemon.stop()


# By process id, so that a fork neither talks on its parent's pipes nor stops its daemon.
_shared: dict[int, _Shared] = {}


def _own() -> _Shared:
    return _shared.setdefault(os.getpid(), _Shared())


atexit.register(lambda: _own().stop())


def emulator() -> Emulator:
    return _own().emulator


def server_of(options: Options) -> str:
    if options.server is not None:
        return options.server
    shared = _own()
    with shared.lock:
        shared.daemon = shared.daemon or _Daemon()
        return shared.daemon.address


def connect(options: Options) -> Client:
    return Client(server_of(options), tls=options.tls, timeout=_TIMEOUT_SECONDS)


def run_command(options: Options, arguments: list[str], request: str) -> None:
    """Runs `tilesmith` against the options' daemon, with `request` as its standard input."""
    flags = [f"--server={server_of(options)}", f"--timeout={_TIMEOUT_SECONDS}s"]
    if options.tls is not None:
        flags += [f"--tls_{name}={value}" for name, value in vars(options.tls).items() if value]
    done = subprocess.run([find_program("tilesmith"), *arguments, *flags], input=request,
                          capture_output=True, text=True, env=local_environment())
    if done.returncode not in (0, _EXIT_NOTHING_PLANNED):
        raise RuntimeError(done.stderr.strip())
    if done.stderr:
        warnings.warn(done.stderr.strip(), stacklevel=2)
