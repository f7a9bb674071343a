"""Runs the real tilesmithd and tilesmith for the Python tests."""

import json
import os
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

import grpc
import tilesmith
from tilesmith._messages import to_message

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ["TILESMITH_BIN"])
WORKLOAD = ROOT / "examples/workloads/bert_bias_gelu.json"
PATIENCE = 120  # Seconds. Only a failing test waits this long.


def rows_request(n=1000, name="queue", **options):
    """95 rows fit twice in a 910B2's 196,352 B. For 1,000 that is 11 tiles, which 91 also gives."""
    queue = {"name": name, "scope": "SCOPE_UB", "copies": 2,
             "tensors": [{"name": "x", "bytes": "rows * 1024"}]}
    space = {"variables": [{"name": "rows", "max": "n"}], "containers": [queue]}
    return {"platform": {"soc": "Ascend910B2"}, "kernel": {"space": space}, "dims": {"n": n},
            "options": options}


def slow_batch(items, most=1_000_000):
    """No two squares add up to 3 modulo 4, which no bound shows, so the search prunes nothing."""
    space = {"variables": [{"name": name, "max": str(most)} for name in "ab"],
             "minimize": "(a * a + b * b + 4 * n) % 4 == 3 ? 0 : 1"}
    return {"platform": {"soc": "Ascend910B2"}, "kernel": {"space": space},
            "requests": [{"dims": {"n": n}} for n in range(items)]}


def run(program, *arguments, stdin=None, env=None):
    clean = {key: value for key, value in os.environ.items() if not key.startswith("TILESMITH_")}
    return subprocess.run([BIN / program, *map(str, arguments)], input=stdin, errors="replace",
                          capture_output=True, timeout=PATIENCE, env=clean | (env or {}))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Daemon:
    def __init__(self, folder, flags):
        self._log = folder / "log"
        command = [BIN / "tilesmithd", "--listen=127.0.0.1:0", "--metrics_listen=127.0.0.1:0"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, *flags], stderr=log)
        first = wait_until(lambda: [line for line in self.log() if line["level"] != "warning"])[0]
        assert first["event"] == "listening", first
        self.address = first["address"]
        self.metrics_address = first["metrics"]
        self.channel = grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])

    def log(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics", timeout=PATIENCE) as page:
            lines = [line for line in page.read().decode().splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def calls(self, method, code):
        return self.metrics().get(f'tilesmith_calls_total{{code="{code}",method="{method}"}}', 0)

    def wait_for_calls_in_flight(self, count):
        wait_until(lambda: self.metrics()["tilesmith_calls_in_flight"] == count)

    def send(self, method, request, timeout=PATIENCE):
        """One attempt, with no retry; gives a future of the response's bytes."""
        call = self.channel.unary_unary(f"/tilesmith.v1.TilingService/{method}")
        if not isinstance(request, bytes):
            request = to_message(f"{method}Request", request).SerializeToString()
        return call.future(request, timeout=timeout)

    def serving(self, service=""):
        request = b"\x0a" + bytes([len(service)]) + service.encode()
        answer = self.channel.unary_unary("/grpc.health.v1.Health/Check")(request, PATIENCE)
        return {b"\x08\x01": True, b"\x08\x02": False}[answer]

    def terminate(self):
        self.channel.close()
        self.process.terminate()

    def expect_clean_exit(self):
        try:
            assert self.process.wait(PATIENCE) == 0, self._log.read_text()
        finally:
            self.process.kill()


class TestCase(unittest.TestCase):
    def folder(self):
        return Path(self.enterClassContext(tempfile.TemporaryDirectory()))

    def daemon(self, *flags):
        daemon = Daemon(self.folder(), flags)
        self.addCleanup(daemon.terminate)
        # The metrics server takes two seconds to stop, so the waits are left to the end.
        self.addClassCleanup(daemon.expect_clean_exit)
        return daemon

    def client(self, daemon, **options):
        return self.enterContext(tilesmith.Client(daemon.address, timeout=PATIENCE, **options))

    def refusal(self, call, *arguments, **keywords):
        with self.assertRaises(tilesmith.TilesmithError) as caught:
            call(*arguments, **keywords)
        return caught.exception

    def assert_does_not_start(self, flags, *parts):
        result = run("tilesmithd", "--listen=127.0.0.1:0", *flags)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        for part in parts:
            self.assertIn(part, json.loads(result.stderr)["message"])
