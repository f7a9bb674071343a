import base64
import json
import struct
import unittest

from harness import WORKLOAD, TestCase, rows_request, run

ROWS = json.dumps(rows_request(), indent=1)
ROWS_TEXTPROTO = """# The same request.
platform { soc: "Ascend910B2" }
kernel { space {
  variables { name: "rows" max: "n" }
  containers { name: "queue" scope: SCOPE_UB copies: 2 tensors { name: "x" bytes: "rows * 1024" } }
} }
dims { key: "n" value: 1000 }
"""
OCCUPANCY = json.dumps({"platform": {"soc": "910b2"}, "space": rows_request()["kernel"]["space"]})
PLATFORM_FILE = """[version]
SoC_version=Ascend910B2
Short_SoC_version=Ascend910B
[SoCInfo]
core_type_list=CubeCore,VectorCore
cube_core_cnt=2
vector_core_cnt=4
[AICoreSpec]
ub_size=32768
"""


class CommandLine(TestCase):
    def output(self, *arguments, stdin=None):
        result = run("tilesmith", *arguments, stdin=stdin)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def failure(self, exit_code, *arguments, stdin=None):
        result = run("tilesmith", *arguments, stdin=stdin)
        self.assertEqual((result.returncode, result.stdout), (exit_code, ""))
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        return result.stderr

    def file(self, content):
        path = self.folder() / "a request"
        path.write_bytes(content)
        return path

    def test_tile_prints_a_table_with_a_fill_bar(self):
        text = self.output("tile", "-", stdin=ROWS)
        self.assertRegex(text, r"fields +rows=91\n")
        # 2 * 91 * 1024 of 196352 B is 94.9 %, or 19 marks of 20.
        self.assertRegex(text, r"\nUB +186368 +196352 +\[#{19}\.\] +94\.9%\n +queue +0 +2 +93184\n")

    def test_tile_says_why_a_long_plan_is_far_above_the_roofline(self):
        def remark(shape, **options):
            graph = {"inputs": [{"name": "x", "dtype": "float32", "shape": shape}],
                     "nodes": [{"op": "Exp", "inputs": ["x"], "output": "y"}], "outputs": ["y"]}
            request = {"platform": {"soc": "910B2"}, "kernel": {"graph": graph}, "options": options}
            text = self.output("tile", "-", stdin=json.dumps(request))
            return " ".join(text.partition("\nslow ")[2].partition("\nfields ")[0].split())

        # 128 MiB at 821 B a cycle and 1,800 MHz.
        self.assertRegex(remark([1 << 24], maxCores=1),
                         r"^This is over 4 times the roofline of 90\.82 us\. .* only 1 core,")
        self.assertIn("The busiest pipe is memory", remark([1 << 24], maxTileElements=1))
        self.assertIn("many short calls", remark([1 << 24], maxTileElements=32, maxCores=12))
        self.assertIn("for one another", remark([1 << 24], maxTileElements=128, bufferCopies=1))
        self.assertEqual(remark([1 << 24]), "")
        self.assertEqual(remark([1 << 12]), "")  # Far above its roofline, but short.

    def test_json_holds_the_bytes_and_options_edit_the_request(self):
        def rows(*options):
            plan = json.loads(self.output("tile", *options, "-", "--json", stdin=ROWS))["plan"]
            return struct.unpack("<q", base64.b64decode(plan["tilingData"]))[0]

        self.assertEqual(rows(), 91)
        self.assertIn('no dim "m"', self.failure(1, "tile", "--dim=m=7", "-", stdin=ROWS))
        self.assertEqual(rows("--dim", "n=7"), 7)
        self.assertEqual(rows("--soc", "Ascend310P3", "--dim", "n=120"), 120)

    def test_a_daemon_gives_what_the_process_gives(self):
        server = f"--server={self.daemon().address}"
        for arguments in [["tile", WORKLOAD], ["describe", WORKLOAD], ["platforms"], ["ops"],
                          ["occupancy", self.file(OCCUPANCY.encode())]]:
            for style in [[], ["--json"]]:
                with self.subTest(arguments + style):
                    self.assertEqual(self.output(*arguments, *style, server),
                                     self.output(*arguments, *style))
        misfit = json.dumps(rows_request(pin={"rows": 96}))
        self.assertEqual(self.failure(1, "tile", "-", server, stdin=misfit),
                         self.failure(1, "tile", "-", stdin=misfit))
        self.assertRegex(self.output("verify", WORKLOAD, "--dim=tokens=3", server), "^passed: ")

    def test_files_read_alike_however_they_were_saved(self):
        expected = self.output("tile", "-", "--json", stdin=ROWS)
        for text in [ROWS, ROWS_TEXTPROTO]:
            for saved in [text, "\ufeff" + text, text.replace("\n", "\r\n"), f"\n\t {text}\n\n",
                          "\ufeff" + text.replace("\n", "\r\n")]:
                with self.subTest(saved):
                    path = self.file(saved.encode())
                    self.assertEqual(self.output("tile", path, "--json"), expected)

    def test_a_bad_file_gets_its_cause(self):
        for content, cause in [
            (ROWS.replace("copies", "coppies").encode(), "coppies"),
            (ROWS_TEXTPROTO.replace("copies", "coppies").encode(), r"line 5.*coppies"),
            (ROWS.replace("SCOPE_UB", "SCOPE_U").encode(), "SCOPE_U"),
            (ROWS.replace('"copies"', '"copies": 1, "copies"').encode(), "copies"),
            (ROWS.replace("1000", "null").encode(), "dims holds a null"),
            (WORKLOAD.read_bytes().replace(b"[3072]", b"[null, 3072]"), "shape holds a null"),
            (ROWS.replace("queue", "é").encode("latin-1"), "UTF-8"),
            (ROWS_TEXTPROTO.replace("queue", "é").encode("latin-1"), "UTF-8"),
            (ROWS[:-20].encode(), "JSON"),
            ((ROWS + ROWS).encode(), "JSON"),
            (ROWS.encode("utf-16"), "UTF-16"),
            (b" \r\n", "empty"),
        ]:
            with self.subTest(cause):
                self.assertRegex(self.failure(1, "tile", self.file(content)), f"a request.*{cause}")
        self.assertIn("No such file", self.failure(1, "tile", self.folder() / "absent"))
        self.assertIn("Is a directory", self.failure(1, "tile", self.folder()))

    def test_a_json_syntax_error_gives_its_line(self):
        lines = ROWS.split("\n")
        at = next(i for i, line in enumerate(lines) if '"copies": 2,' in line)
        for wrong, blamed in [('"copies": 2', at + 2), ('"copies" 2,', at + 1),
                              ('"copies": two,', at + 1), ('"copies": "2,', at + 1),
                              ('"copies": 2,,', at + 1), ('// A remark.', at + 1)]:
            for end in ["\n", "\r\n"]:
                with self.subTest(wrong):
                    path = self.file(end.join([*lines[:at], wrong, *lines[at + 1:]]).encode())
                    self.assertIn(f"line {blamed}: ", self.failure(1, "tile", path))
        self.assertIn("line 5: ", self.failure(1, "tile", "-", stdin="\n".join(lines[:5]) + "\n"))

    def test_bad_usage_exits_with_2(self):
        for arguments, part in [
            (["tile"], "FILE"),
            (["tiel"], "tiel"),
            (["tile", WORKLOAD, "--dim", "tokens"], "NAME=INTEGER"),
            (["tile", WORKLOAD, "--server", ""], "--server"),
            (["ops", "--jsno"], "--jsno"),
        ]:
            with self.subTest(arguments):
                self.assertIn(part, self.failure(2, *arguments))

    def test_names_cannot_drive_the_terminal(self):
        request = json.dumps(rows_request(name="a\x1b[2J\n\x9bé"))
        self.assertIn(r"a\x1b[2J\n\xc2\x9b" + "é", self.output("tile", "-", stdin=request))

    def test_occupancy_gives_numbers_or_formulas(self):
        def occupancy(*options):
            return self.output("occupancy", "-", *options, stdin=OCCUPANCY)

        self.assertRegex(occupancy(), r"(?s)fits: depends.*UB +196352 += .*rows")
        self.assertRegex(occupancy("--dim", "rows=48"), r"(?s)fits: yes.* 98304 .*#{10}\.{10}")
        self.assertRegex(occupancy("--dim", "rows=96"), r"(?s)fits: no.* 196608 .*!{20}")

    def test_describe_prints_the_struct(self):
        self.assertIn("int64 rows;", self.output("describe", "-", stdin=ROWS))
        self.assertIn("int64_t rows;", self.output("describe", "-", "--header", stdin=ROWS))

    def test_verify_says_when_it_checks_by_ranges(self):
        self.assertRegex(self.output("verify", WORKLOAD, "--dim=tokens=3"), "^passed: ")
        self.assertRegex(self.output("verify", WORKLOAD, "--dim=tokens=1000000"),
                         "^passed by ranges: ")

    def test_platform_files_reach_the_process_or_the_daemon(self):
        folder = self.folder()
        (folder / "Small.ini").write_text(PLATFORM_FILE)
        flag = f"--platform_dir={folder}"
        server = f"--server={self.daemon(flag).address}"
        self.assertRegex(self.output("platforms", flag), r"\nAscend910B2 +4 +2 +32512 ")
        self.assertEqual(self.output("platforms", server), self.output("platforms", flag))
        self.assertIn("tilesmithd", self.failure(2, "platforms", server, flag))

        # The stock chip's plan does not run on the small one, and verify must say so.
        stock = f"--server={self.daemon().address}"
        self.assertIn("DATA_LOSS", self.failure(1, "verify", WORKLOAD, stock, flag))

    def test_a_stopped_server_fails_unless_there_is_a_fallback(self):
        daemon = self.daemon()
        server = f"--server={daemon.address}"
        self.assertEqual(self.output("health", server), "SERVING\n")
        daemon.terminate()
        daemon.expect_clean_exit()
        self.assertIn(daemon.address, self.failure(1, "health", server, "--fallback"))
        self.assertIn("UNAVAILABLE", self.failure(1, "tile", WORKLOAD, server))
        result = run("tilesmith", "tile", WORKLOAD, server, "--fallback")
        self.assertEqual(result.stdout, self.output("tile", WORKLOAD))
        self.assertIn("in process", result.stderr)


if __name__ == "__main__":
    unittest.main()
