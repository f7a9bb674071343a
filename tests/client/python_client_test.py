import json
import pickle
import re
import shutil
import struct
import subprocess
import sys
import typing
import unittest

import tilesmith
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from harness import ROOT, WORKLOAD, TestCase, rows_request, run, wait_until
from tilesmith._messages import message_class


class PythonClient(TestCase):
    def test_a_plan_is_ordinary_values(self):
        client = self.client(self.daemon())
        plan = client.tile("910b2", rows_request()["kernel"], {"n": 1000})["plan"]
        self.assertEqual(plan["tiling_data"], struct.pack("<q", 91))
        self.assertEqual((plan["tiling_key"], plan["block_dim"], plan["fields"], plan["optimal"]),
                         (0, 1, {"rows": 91}, True))
        (ub,) = plan["occupancy"]
        self.assertEqual((ub["scope"], ub["used_bytes"]), ("SCOPE_UB", 2 * 91 * 1024))

    def test_either_spelling_and_tuples_are_taken(self):
        client = self.client(self.daemon())
        request = json.loads(WORKLOAD.read_text())
        expected = client.tile(**request, options={"maxCores": 3})
        x = request["kernel"]["graph"]["inputs"][0]
        x.update(shape=tuple(x["shape"]), dynamic_dims=tuple(x.pop("dynamicDims")))
        self.assertEqual(client.tile(**request, options={"max_cores": 3}), expected)
        self.assertEqual(expected["plan"]["block_dim"], 3)

    def test_a_bad_key_or_value_is_named(self):
        client = self.client(self.daemon())
        for options, part in [({"top_kk": 2}, "top_kk"), ({"top_k": 1.5}, "top_k")]:
            with self.assertRaisesRegex(ValueError, part):
                client.tile(**rows_request(**options))

    def test_a_refusal_has_its_details(self):
        client = self.client(self.daemon())
        error = self.refusal(client.tile, **rows_request(pin={"rows": 96}))
        self.assertEqual((error.code, error.reason), ("FAILED_PRECONDITION", "REASON_DOES_NOT_FIT"))
        shortfall = error.shortfall
        self.assertEqual((shortfall["scope"], shortfall["needed_bytes"], shortfall["nearest_fit"]),
                         ("SCOPE_UB", 2 * 96 * 1024, {"rows": 95}))
        self.assertEqual((error.shortfalls, error.node), ([shortfall], None))
        self.assertEqual(vars(pickle.loads(pickle.dumps(error))), vars(error))

        error = self.refusal(client.list_ops, "Ascend910B")
        self.assertEqual((error.reason, error.field), ("REASON_AMBIGUOUS_CHIP", "platform.soc"))
        self.assertIsNone(error.shortfall)

    def test_a_refusal_gives_the_node_and_the_problem(self):
        request = json.loads(WORKLOAD.read_text())
        request["kernel"]["graph"]["nodes"][1]["op"] = "Gleu"
        error = self.refusal(self.client(self.daemon()).tile, **request)
        self.assertEqual((error.field, error.node), ("kernel.graph.nodes[1]", 1))
        self.assertRegex(error.problem, '^"Gleu" is not an op')
        self.assertTrue(error.message.endswith(f": {error.problem}"))

    def test_a_bad_item_fails_alone(self):
        items = [{"dims": {"n": 5}}, {"dims": {"n": 5}, "platform": "Ascend1"}, {"dims": {"n": 9}}]
        first, bad, last = self.client(self.daemon()).batch_tile(
            items, platform="Ascend910B2", kernel=rows_request()["kernel"])
        self.assertEqual([r["plan"]["fields"]["rows"] for r in (first, last)], [5, 9])
        self.assertEqual((bad.code, bad.reason), ("NOT_FOUND", "REASON_UNKNOWN_CHIP"))

    def test_calls_go_round_the_replicas(self):
        daemons = [self.daemon(), self.daemon()]
        with tilesmith.Client("ipv4:" + ",".join(daemon.address for daemon in daemons)) as client:
            wait_until(lambda: client.list_platforms() and
                       all(daemon.calls("ListPlatforms", "OK") for daemon in daemons))

    def test_the_other_methods(self):
        client = self.client(self.daemon())
        request = json.loads(WORKLOAD.read_text())
        variants = client.describe_kernel(request["platform"], request["kernel"])
        self.assertIn(client.tile(**request)["plan"]["fingerprint"],
                      [variant["fingerprint"] for variant in variants])
        self.assertTrue(json.loads(json.dumps(variants))[0]["program"]["stages"])

        space = rows_request()["kernel"]["space"]
        self.assertIsNone(client.compute_occupancy("910B2", space)["fits"])
        self.assertIs(client.compute_occupancy("910B2", space, {"rows": 96})["fits"], False)

        chips = {chip["soc"]: chip for chip in client.list_platforms()}
        self.assertEqual(chips["Ascend910B2"]["ub_bytes"], 196352)
        self.assertIn("Gelu", [op["name"] for op in client.list_ops()])

        tile = {"name": "x", "dtype": "float32", "shape": [8, 64]}
        calls = client.plan_call("910B2", {"op": "ReduceSum", "axes": [1]}, [tile])["calls"]
        self.assertIn("Sum", calls[0]["code"])

    def test_ranges_give_a_tiling_function(self):
        client = self.client(self.daemon())
        kernel = rows_request()["kernel"]
        answer = client.generate_kernel("910B2", kernel, "rows", {"n": {"min": 1, "max": 2**31}})
        self.assertEqual([file["path"] for file in answer["files"]], ["rows_tiling.h"])
        self.assertIn("int rows_tile(", answer["files"][0]["content"])
        self.assertEqual(answer["max_workspace_bytes"], 16 << 20)

    def test_the_typed_dicts_have_the_protos_keys(self):
        for name in tilesmith.__all__:
            if typing.is_typeddict(shape := getattr(tilesmith, name)):
                message = message_class(name.replace("OccupancyRe", "ComputeOccupancyRe"))
                self.assertEqual(set(shape.__annotations__), set(message.DESCRIPTOR.fields_by_name))

    def test_the_packaged_api_is_current(self):
        def ours(path):
            files = FileDescriptorSet.FromString(path.read_bytes()).file
            return [file for file in files if file.package == "tilesmith.v1"]

        fresh = self.folder() / "api.binpb"
        subprocess.run(["protoc", "-Iproto", "--include_imports", f"--descriptor_set_out={fresh}",
                        "tilesmith/v1/tiling_service.proto"], cwd=ROOT, check=True)
        packaged = ROOT / "client/python/tilesmith/api.binpb"
        self.assertTrue(ours(packaged) == ours(fresh), "proto/ changed: run ./dev python-api")

    def test_the_documented_install_needs_no_index(self):
        folder = self.folder()
        shutil.copytree(ROOT / "client/python", folder / "client/python")
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip",
                        "venv"], cwd=folder, check=True)
        python = folder / "venv/bin/python"
        (command,) = re.findall("^pip install .*", (ROOT / "docs/clients.md").read_text(), re.M)
        subprocess.run([python, "-m", *command.split(), "--quiet"], cwd=folder, check=True,
                       env={"PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1"})
        self.assertTrue(list(folder.glob("venv/lib/*/site-packages/tilesmith/py.typed")))
        script = f"""import importlib.metadata, tilesmith
with tilesmith.Client({self.daemon().address!r}) as client:
    assert client.list_platforms()
print("tilesmith", importlib.metadata.version("tilesmith"))"""
        printed = subprocess.check_output([python, "-c", script], cwd=folder, text=True, env={})
        self.assertEqual(printed, run("tilesmith", "--version").stdout)


if __name__ == "__main__":
    unittest.main()
