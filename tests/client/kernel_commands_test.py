import json
import struct
import unittest

from harness import TestCase, run

REQUEST = {
    "platform": {"soc": "Ascend910B2"},
    "kernel": {"graph": {
        "inputs": [{"name": "x", "dtype": "float32", "shape": [-1], "dynamicDims": ["n"]}],
        "nodes": [{"op": "Add", "inputs": ["x", "x"], "output": "y"}],
        "outputs": ["y"]}},
    "dims": {"n": 64}}

# It ignores the plan, so that a test can break one line and know the fault.
SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void twice(GM_ADDR x, GM_ADDR y) {
  TPipe pipe;
  TBuf<TPosition::VECCALC> buffer;
  pipe.InitBuffer(buffer, 256);
  LocalTensor<float> tile = buffer.Get<float>();
  GlobalTensor<float> from, to;
  from.SetGlobalBuffer((__gm__ float*)x);
  to.SetGlobalBuffer((__gm__ float*)y);
  DataCopy(tile, from, 64);
  SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);
  Add(tile, tile, tile, 64);
  SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
  DataCopy(to, tile, 64);
}
extern "C" int twice_enqueue(void* x, void* y, void*, int64_t, int64_t, const void*, void* stream) {
  twice<<<1, nullptr, stream>>>((GM_ADDR)x, (GM_ADDR)y);
  return 0;
}
"""


class KernelCommands(TestCase):
    def setUp(self):
        self.work = self.folder()
        self.request = self.work / "request.json"
        self.request.write_text(json.dumps(REQUEST))

    def source(self, old="", new="", encoding="utf-8"):
        path = self.work / 'my "kernel".asc'
        path.write_bytes(SOURCE.replace(old, new).encode(encoding))
        return f"--source={path}"

    def output(self, command, *options):
        result = run("tilesmith", command, self.request, *options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def failure(self, command, *options, exit_code=1, env=None):
        result = run("tilesmith", command, self.request, *options, env=env)
        self.assertEqual((result.returncode, result.stdout), (exit_code, ""))
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        return result.stderr

    def test_a_generated_file_runs_under_any_name(self):
        out = self.work / "new" / "folder"
        for name, options in [("kernel", []), ("twice", ["--name=twice"])]:
            path = out / f"{name}.asc"
            self.assertIn(f"{path}\n", self.output("generate", f"--out={out}", *options))
            self.assertRegex(self.output("run", f"--source={path}", "--dim=n=1001"),
                             f"^passed: {3 * 1001} results")

    def test_a_file_runs_only_the_variants_that_it_has(self):
        graph = {"inputs": [{"name": "x", "dtype": "float32", "shape": [-1], "dynamicDims": ["n"]}],
                 "nodes": [{"op": "ReduceSum", "inputs": ["x"], "output": "y"}], "outputs": ["y"]}
        self.request.write_text(json.dumps(REQUEST | {"kernel": {"graph": graph}}))
        self.output("generate", f"--out={self.work}", "--range=n=4000000:4000000")
        self.assertNotIn("reduce_whole_rows", (self.work / "kernel.asc").read_text())
        self.assertIn("reduce_whole_rows", self.output("run"))
        self.assertRegex(self.output("run", f"--source={self.work / 'kernel.asc'}"), "^passed")

    def test_a_file_for_another_graph_or_chip_is_refused(self):
        self.output("generate", f"--out={self.work}")
        source = f"--source={self.work / 'kernel.asc'}"
        self.assertRegex(self.failure("run", source, "--soc=950PR_9599"), "another chip.*dav-2201")
        self.request.write_text(json.dumps(REQUEST).replace("Add", "Mul"))
        for options in [[], [f"--server={self.daemon().address}"]]:
            self.assertIn("for another graph", self.failure("run", source, *options))

    def test_a_daemon_generates_what_the_process_does(self):
        daemon = self.daemon()
        self.output("generate", f"--out={self.work}", "--name=twice")
        answer = self.client(daemon).generate_kernel("910B2", REQUEST["kernel"], "twice")
        self.assertEqual(answer["files"],
                         [{"path": "twice.asc", "content": (self.work / "twice.asc").read_text()}])
        for options in [[], ["--soc=950PR_9599"], ["--dim=n=0"]]:
            self.assertRegex(self.output("run", f"--server={daemon.address}", *options), "^passed")

    def test_an_unusable_name_writes_nothing(self):
        out = self.work / "out"
        for name in ["../up", "my kernel", "2fast", "é", "x" * 300]:
            self.assertIn("name: ", self.failure("generate", f"--out={out}", f"--name={name}"))
        self.assertFalse(out.exists())

    def test_generate_reads_a_request_of_its_own(self):
        self.request.write_text(json.dumps(
            {"platform": REQUEST["platform"], "kernel": REQUEST["kernel"], "name": "named"}))
        self.assertIn("named.asc", self.output("generate", f"--out={self.work}"))
        self.assertIn("cannot create", self.failure("generate", f"--out={self.request}"))

    def test_run_checks_the_results_and_says_that_it_emulates(self):
        text = self.output("run", self.source("\n", "\r\n", encoding="utf-8-sig"))
        self.assertIn(f"passed: {3 * 64} results", text)
        for pipe in ["load", "vector", "store"]:
            self.assertRegex(text, rf"\n{pipe} +[1-9]\d* +[1-9]\d*\n")
        self.assertIn("Nothing ran on an NPU", text)

    def test_a_fault_gives_its_kind_line_and_core(self):
        racy = self.source("SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);", "")
        self.assertIn('my "kernel".asc:13: race on core 0', self.failure("run", racy))

    def test_a_wrong_result_fails(self):
        self.assertRegex(self.failure("run", self.source("Add(", "Mul(")), r"wrong result.*\(y\)")

    def test_data_files_are_read_and_written(self):
        data = f"--data={self.work}"
        self.assertRegex(self.failure("run", self.source(), data), "input0.bin: No such file")
        (self.work / "input0.bin").write_bytes(bytes(255))
        self.assertRegex(self.failure("run", self.source(), data), "input0.bin: has 255 B.* 256 B")
        (self.work / "input0.bin").write_bytes(struct.pack("<64f", *range(64)))
        self.failure("run", self.source("tile, 64);\n}", "tile, 72);\n}"), data)
        self.assertFalse((self.work / "output0.bin").exists())
        self.output("run", self.source(), data)
        self.assertEqual((self.work / "output0.bin").read_bytes(),
                         struct.pack("<64f", *range(0, 128, 2)))

    def test_bad_input_gets_one_line(self):
        self.assertIn("no-such-c++", self.failure("run", self.source(), env={"CXX": "no-such-c++"}))
        self.assertRegex(self.failure("run", self.source("Add(", "Addd(")), r"asc:13:.*Addd")
        self.assertIn("NAME_enqueue", self.failure("run", self.source("_enqueue", "")))
        self.assertIn("UTF-16", self.failure("run", self.source(encoding="utf-16")))
        self.assertIn("--dim", self.failure("run", self.source(), "--dim=n=1000000000"))
        self.assertIn("--out", self.failure("generate", exit_code=2))
        self.assertIn("DIM=MIN:MAX", self.failure("generate", f"--out={self.work}", "--range=n=5",
                                                  exit_code=2))
        self.assertIn('"n" is given twice', self.failure(
            "generate", f"--out={self.work}", "--range=n=1:2", "--range=n=3:4", exit_code=2))

    def test_a_new_kernel_leaves_no_earlier_tiling_function(self):
        header = self.work / "kernel_tiling.h"
        self.output("generate", f"--out={self.work}", "--range=n=64:64")
        self.output("generate", f"--out={self.work}", "--name=other")
        self.assertTrue(header.exists())
        result = run("tilesmith", "generate", self.request, f"--out={self.work}")
        self.assertEqual(result.returncode, 0)
        self.assertIn(f"removed {header}", result.stderr)
        self.assertFalse(header.exists())
        header.write_text("/* The user's own. */\n")
        self.output("generate", f"--out={self.work}")
        self.assertTrue(header.exists())

    def test_ranges_add_a_tiling_function(self):
        out = self.work / "out"
        for soc, names in [("310P3", ["kernel_tiling.h"]),
                           ("910B2", ["kernel.asc", "kernel_tiling.h"])]:
            paths = self.output("generate", f"--out={out}", f"--soc={soc}", "--range=n=64:64")
            self.assertEqual(paths.splitlines(), [str(out / name) for name in names])
        self.assertIn("largest workspace: ", self.output("describe", "--range=n=0:64"))
        self.assertIn("dims[0]: n, from 64 to 64", (out / "kernel_tiling.h").read_text())
        self.assertIn("min 9 is above its max 1",
                      self.failure("generate", f"--out={out}", "--range=n=9:1"))

    def test_what_has_no_generator_is_unimplemented(self):
        out = f"--out={self.work / 'out'}"
        for options in [["generate", out], ["run"], ["run", self.source()]]:
            self.assertIn("UNIMPLEMENTED", self.failure(*options, "--soc=310P3"))
        space = {"space": {"variables": [{"name": "rows", "max": "n"}]}}
        self.request.write_text(json.dumps(REQUEST | {"kernel": space}))
        for options in [["generate", out], ["run"], ["run", self.source()]]:
            self.assertIn("UNIMPLEMENTED", self.failure(*options))
        self.assertFalse((self.work / "out").exists())
        self.assertIn("only a graph has a kernel to run", self.failure("run"))


if __name__ == "__main__":
    unittest.main()
