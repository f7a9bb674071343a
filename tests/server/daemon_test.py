import json
import socket
import threading
import time
import unittest

import grpc
from harness import PATIENCE, WORKLOAD, TestCase, rows_request, run, slow_batch, wait_until
from tilesmith._messages import message_class

ENDLESS = slow_batch(4096)


class StartUp(TestCase):
    def test_version_and_help(self):
        self.assertRegex(run("tilesmithd", "--version").stdout, r"^tilesmithd \d+\.\d+\.\d+\n$")
        result = run("tilesmithd", "--help")
        self.assertEqual(result.returncode, 0)
        self.assertIn("127.0.0.1:50051", result.stdout)

    def test_a_bad_flag_is_one_line(self):
        for flag, part in [
            ("--lisen=127.0.0.1:1", "--lisen"),
            ("stray", "stray"),
            ("--listen=50051", "HOST:PORT"),
            ("--listen=:50051", "HOST:PORT"),
            ("--listen=127.0.0.1:70000", "HOST:PORT"),
            ("--listen=::1", "HOST:PORT"),
            ("--metrics_listen=9464", "--metrics_listen"),
            ("--plan_cache_bytes=-1", "--plan_cache_bytes"),
            ("--plan_cache_bytes=64MB", "whole number"),
            ("--plan_cache_bytes=99999999999999999999", "whole number"),
            ("--max_in_flight=0", "1 or more"),
            ("--drain_delay=5", "such as 5s"),
            ("--log_calls=some", "--log_calls"),
            ("--platform_dir=/no/such\nfolder", "/no/such"),
        ]:
            with self.subTest(flag):
                self.assert_does_not_start([flag], part)

    def test_beyond_loopback_needs_tls_or_plaintext(self):
        for address in ["0.0.0.0:0", "[::]:0", "0:0"]:
            with self.subTest(address):
                self.assert_does_not_start([f"--listen={address}"], "--tls_cert", "--plaintext")

    def test_plaintext_passes_that_check(self):
        # The port is taken, so that the test serves nothing beyond loopback.
        with socket.create_server(("127.0.0.1", 0)) as taken:
            flags = [f"--listen=0.0.0.0:{taken.getsockname()[1]}", "--plaintext"]
            self.assert_does_not_start(flags, "already in use")

    def test_a_busy_port_is_not_shared(self):
        first = self.daemon()
        port = first.address.split(":")[1]
        for flag in [f"--listen={first.address}", f"--listen=localhost:{port}",
                     f"--metrics_listen={first.metrics_address}"]:
            with self.subTest(flag):
                self.assert_does_not_start([flag], flag.split("=")[0], "already in use")

    def test_a_bad_platform_file_is_named(self):
        folder = self.folder()
        (folder / "Broken.ini").write_text("[version]\nSoC_version=Broken\n")
        self.assert_does_not_start([f"--platform_dir={folder}"], "Broken.ini")


class Serving(TestCase):
    def test_health_knows_the_service(self):
        daemon = self.daemon()
        self.assertTrue(daemon.serving())
        self.assertTrue(daemon.serving("tilesmith.v1.TilingService"))

    def test_reflection_lists_the_service(self):
        path = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        list_services = b"\x3a\x00"
        (answer,) = self.daemon().channel.stream_stream(path)(iter([list_services]), PATIENCE)
        self.assertIn(b"tilesmith.v1.TilingService", answer)

    def test_it_serves_each_method_of_the_proto_and_no_other(self):
        daemon = self.daemon()
        service = message_class("TileRequest").DESCRIPTOR.file.services_by_name["TilingService"]
        for method in service.methods:
            self.assertNotEqual(daemon.send(method.name, b"").code(), grpc.StatusCode.UNIMPLEMENTED)
        self.assertEqual(daemon.send("Tiles", b"").code(), grpc.StatusCode.UNIMPLEMENTED)

    def test_an_unknown_family_is_skipped_with_a_line(self):
        folder = self.folder()
        (folder / "New.ini").write_text("[version]\nSoC_version=New1\nShort_SoC_version=New\n")
        daemon = self.daemon(f"--platform_dir={folder}")
        line = daemon.log()[0]
        self.assertEqual((line["event"], line["file"]), ("platform_file_skipped", "New.ini"))
        self.assertIn(line["message"], self.refusal(self.client(daemon).list_ops, "New1").message)
        result = run("tilesmith", "platforms", f"--platform_dir={folder}")
        self.assertEqual((result.returncode, result.stderr),
                         (0, f"tilesmith: skipped New.ini: {line['message']}\n"))

    def test_identical_requests_get_identical_bytes(self):
        workload = json.loads(WORKLOAD.read_text())
        wide = rows_request(topK=3)
        wide["kernel"]["space"]["fields"] = [
            {"name": f"f{i}", "type": "uint32", "value": "rows"} for i in range(20)]
        misfit = rows_request(pin={"rows": 500, "a": 1, "b": 1, "c": 1})
        misfit["kernel"]["space"]["variables"] += [{"name": name, "max": "1"} for name in "abc"]
        daemons = [self.daemon(), self.daemon("--plan_cache_bytes=0")]
        for method, request in [("Tile", workload), ("Tile", wide),
                                ("BatchTile", {"requests": [workload, wide, misfit]}),
                                ("DescribeKernel", workload | {"dims": None})]:
            answers = {daemon.send(method, request).result() for daemon in daemons * 4}
            self.assertEqual(len(answers), 1)

    def test_an_oversized_or_garbled_message_is_refused(self):
        daemon = self.daemon()
        failure = daemon.send("Tile", bytes((16 << 20) + 1)).exception()
        self.assertEqual(failure.code(), grpc.StatusCode.RESOURCE_EXHAUSTED)
        self.assertIn(str(16 << 20), failure.details())
        not_utf8 = b"\x0a\x03\x0a\x01\xff"
        for method, garbled in [("Tile", not_utf8), ("Tile", b"\x12\x7f"), ("ListOps", not_utf8)]:
            failure = daemon.send(method, garbled).exception()
            self.assertEqual(failure.code(), grpc.StatusCode.INVALID_ARGUMENT)
            self.assertIn("wire form", failure.details())
        self.assertEqual(daemon.send("Tile", rows_request()).code(), grpc.StatusCode.OK)
        wait_until(lambda: len(daemon.log()) >= 5)
        self.assertEqual([line["event"] for line in daemon.log()], ["listening"] + 4 * ["call"])

    def test_a_limit_is_named(self):
        error = self.refusal(self.client(self.daemon()).batch_tile, **slow_batch(4097))
        self.assertEqual((error.code, error.reason), ("INVALID_ARGUMENT", "REASON_LIMIT"))
        self.assertIn("4096", error.message)

    def test_a_refusal_with_long_names_keeps_its_code_and_numbers(self):
        names = [f"v{i}_" + "x" * 240 for i in range(32)]
        request = rows_request(pin={name: 2 for name in names})
        request["kernel"]["space"] = {
            "variables": [{"name": name, "max": "2"} for name in names],
            "containers": [{"name": "é" * 120 + str(i), "scope": "SCOPE_UB",
                            "tensors": [{"name": f"t{i}", "bytes": f"{name} * 4096"}]}
                           for i, name in enumerate(names)]}
        error = self.refusal(self.client(self.daemon()).tile, **request)
        self.assertEqual(error.reason, "REASON_DOES_NOT_FIT")
        self.assertEqual(error.shortfall["needed_bytes"], 32 * 2 * 4096)

    def test_metrics_count_calls_caches_and_effort(self):
        daemon = self.daemon()
        client = self.client(daemon)
        for n in [1000, 1000, 2000]:
            client.tile(**rows_request(n))
        metrics = daemon.metrics()
        self.assertEqual(metrics['tilesmith_cache_hits_total{cache="plan"}'], 1)
        self.assertEqual(metrics['tilesmith_cache_misses_total{cache="kernel"}'], 1)
        self.assertGreater(metrics['tilesmith_cache_bytes{cache="plan"}'], 0)
        self.assertEqual(metrics["tilesmith_searches_total"], 2)
        self.assertGreater(metrics["tilesmith_search_candidates_total"], 0)

        self.refusal(client.tile, **rows_request(pin={"rows": 96}))
        client.batch_tile([rows_request(), rows_request(), {"platform": "910B2"}])
        self.assertEqual(daemon.calls("Tile", "OK"), 3)
        self.assertEqual(daemon.calls("Tile", "FAILED_PRECONDITION"), 1)
        metrics = daemon.metrics()
        self.assertEqual(metrics['tilesmith_call_duration_seconds_count{method="Tile"}'], 4)
        self.assertEqual(metrics['tilesmith_batch_items_total{code="OK"}'], 2)
        self.assertEqual(metrics['tilesmith_batch_items_total{code="INVALID_ARGUMENT"}'], 1)

    def test_the_plan_cache_can_be_off_while_kernels_stay_cached(self):
        daemon = self.daemon("--plan_cache_bytes=0")
        for _ in range(3):
            daemon.send("Tile", rows_request()).result()
        metrics = daemon.metrics()
        self.assertEqual(metrics['tilesmith_cache_bytes{cache="plan"}'], 0)
        self.assertEqual(metrics['tilesmith_cache_hits_total{cache="kernel"}'], 2)

    def test_names_stay_text_in_logs_and_out_of_metrics(self):
        daemon = self.daemon()
        name = 'marker","level":"x"}\n{\x1b[2J%s é'
        error = self.refusal(self.client(daemon).tile, **rows_request(name=name, pin={"rows": 96}))
        self.assertEqual(error.shortfall["largest_buffers"][0]["name"], name)
        self.assertIn("marker", error.message)
        _, line = daemon.log()
        self.assertEqual((line["level"], line["method"], line["code"], line["message"]),
                         ("warning", "Tile", "FAILED_PRECONDITION", error.message))
        self.assertNotIn("marker", str(daemon.metrics()))

    def test_successes_are_logged_only_on_request(self):
        for flags, lines in [([], 0), (["--log_calls=all"], 1)]:
            daemon = self.daemon(*flags)
            daemon.send("Tile", rows_request()).result()
            self.assertEqual(len(daemon.log()[1:]), lines)


class Load(TestCase):
    def test_a_deadline_stops_the_search(self):
        daemon = self.daemon()
        call = daemon.send("BatchTile", ENDLESS, timeout=1)
        self.assertEqual(call.code(), grpc.StatusCode.DEADLINE_EXCEEDED)
        wait_until(lambda: daemon.calls("BatchTile", "DEADLINE_EXCEEDED") +
                   daemon.calls("BatchTile", "CANCELLED") == 1)

    def test_overload_is_refused_while_health_answers_and_cancelling_makes_room(self):
        daemon = self.daemon("--max_in_flight=2")
        calls = [daemon.send("BatchTile", ENDLESS) for _ in range(2)]
        daemon.wait_for_calls_in_flight(2)
        error = self.refusal(self.client(daemon).tile, **rows_request())
        self.assertEqual((error.code, error.reason), ("UNAVAILABLE", "REASON_BUSY"))
        self.assertIn("--max_in_flight", error.message)
        self.assertEqual(daemon.calls("Tile", "UNAVAILABLE"), 5)  # The client's attempts.
        self.assertTrue(daemon.serving())

        for call in calls:
            call.cancel()
        wait_until(lambda: daemon.calls("BatchTile", "CANCELLED") == 2)
        self.assertEqual(daemon.send("Tile", rows_request()).code(), grpc.StatusCode.OK)

    def test_requests_that_never_arrive_do_not_hold_up_small_ones(self):
        daemon = self.daemon()
        ended = threading.Event()
        self.addCleanup(ended.set)

        def nothing():
            ended.wait()
            yield from ()

        tile = daemon.channel.stream_unary("/tilesmith.v1.TilingService/Tile")
        stalled = [tile.future(nothing()) for _ in range(2)]
        daemon.wait_for_calls_in_flight(2)
        self.assertTrue(self.client(daemon).tile(**rows_request()))
        self.assertIn("large requests", tile.future(nothing()).details())
        ended.set()
        for call in stalled:
            self.assertEqual(call.details(), "request: is missing")

    def test_sigterm_finishes_the_calls_in_flight(self):
        daemon = self.daemon("--plan_cache_bytes=0", "--drain_timeout=2m")
        start = time.monotonic()
        daemon.send("BatchTile", slow_batch(1, most=600)).result()
        items = int(1.5 / (time.monotonic() - start)) + 2
        call = daemon.send("BatchTile", slow_batch(items, most=600))
        daemon.wait_for_calls_in_flight(1)
        daemon.process.terminate()
        results = message_class("BatchTileResponse").FromString(call.result()).results
        self.assertEqual([result.HasField("response") for result in results], [True] * items)
        self.assertEqual(daemon.process.wait(PATIENCE), 0)
        self.assertEqual([(line["event"], line.get("in_flight")) for line in daemon.log()[1:]],
                         [("draining", "1"), ("stopped", None)])

    def test_a_draining_daemon_is_not_serving_and_refuses_new_calls(self):
        daemon = self.daemon("--drain_timeout=2m")
        call = daemon.send("BatchTile", ENDLESS)
        daemon.wait_for_calls_in_flight(1)
        daemon.process.terminate()
        wait_until(lambda: not daemon.serving())
        self.assertFalse(daemon.serving("tilesmith.v1.TilingService"))
        self.assertEqual(run("tilesmith", "health", "--server", daemon.address).returncode, 1)
        failure = wait_until(lambda: daemon.send("Tile", rows_request()).exception())
        self.assertEqual(failure.code(), grpc.StatusCode.UNAVAILABLE)
        self.assertIn("draining", failure.details())
        call.cancel()

    def test_the_drain_delay_serves_on_and_the_timeout_sends_callers_elsewhere(self):
        daemon = self.daemon("--drain_delay=3s", "--drain_timeout=0")
        call = daemon.send("BatchTile", ENDLESS)
        daemon.wait_for_calls_in_flight(1)
        daemon.process.terminate()
        wait_until(lambda: not daemon.serving())
        self.assertEqual(daemon.send("Tile", rows_request()).code(), grpc.StatusCode.OK)
        self.assertEqual(call.code(), grpc.StatusCode.UNAVAILABLE)
        self.assertIn("stopping", call.details())


if __name__ == "__main__":
    unittest.main()
