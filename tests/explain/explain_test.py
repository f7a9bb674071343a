"""`tilesmith explain` as a user runs it."""

import json
import re
import unittest
from html.parser import HTMLParser

import harness

WORKLOADS = harness.ROOT / "examples/workloads"
CUBE = harness.ROOT / "tests/data/requests/cube"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def segments(self):
        """The memory maps' boxes, as (kind, left, width) in percent."""
        return [(attrs["class"], *map(float, re.findall(r"([\d.]+)%", attrs["style"])))
                for tag, attrs in self.elements if tag == "b" and "left:" in attrs["style"]]


def quarters(name="queue"):
    """UB in eighths of 8,192 B: two copies that are half padding, scratch, a reserve, two free."""
    queue = {"name": name, "scope": "SCOPE_UB", "copies": 2, "alignBytes": 16384,
             "tensors": [{"name": "x", "bytes": "rows * n"}]}
    space = {"variables": [{"name": "rows", "max": "8"}], "containers": [queue],
             "scratch": [{"name": "temp", "bytes": "8192"}], "reservedBytes": "8192"}
    return {"platform": {"soc": "910B2", "ubBytes": 65536}, "kernel": {"space": space},
            "dims": {"n": 1024}}


class ExplainTest(harness.TestCase):
    def explain(self, request, *flags, code=0):
        result = harness.run("tilesmith", "explain", "-", *flags, stdin=json.dumps(request))
        self.assertEqual((result.returncode, result.stderr), (code, ""))
        return result.stdout

    def test_memory_is_drawn_to_scale(self):
        self.assertIn(f"[{''.join(mark * 9 for mark in '#~#~sr..')}]", self.explain(quarters()))
        kinds = ["data", "padding", "data", "padding", "scratch", "reserve"]
        self.assertEqual(Page(self.explain(quarters(), "--html")).segments(),
                         [(kind, 12.5 * place, 12.5) for place, kind in enumerate(kinds)])

    def test_tiles_are_distributed_with_their_tails(self):
        tensor = {"dtype": "float16", "shape": [80, 80]}
        request = {"platform": {"soc": "910B2"}, "kernel": {"matmul": {"a": tensor, "b": tensor}},
                   "options": {"pin": {"singleCoreM": 32, "singleCoreN": 80}}}
        text = self.explain(request)
        self.assertIn("3 tiles (1 tail) on 3 cores\n  M: 80 = 2 x 32 + a tail of 16\n", text)
        self.assertRegex(text, r" 2 +1 +0 +#{40} +core 0-1\n +1 +1 +1 +t{20} +core 2\n")
        heights = [(attrs["class"], attrs["style"])
                   for _, attrs in Page(self.explain(request, "--html")).elements
                   if attrs.get("style", "").startswith("height")]
        self.assertEqual(heights, [("data", "height:100.000%")] * 2 + [("tail", "height:50.000%")])

    def test_every_pipe_and_variant_is_shown_in_process_and_remotely(self):
        server = f"--server={self.daemon().address}"
        for name in ["bert_layer_norm", "llama3_70b_gradient_norm", "bert_ffn_bias_matmul"]:
            request = json.loads((WORKLOADS / f"{name}.json").read_text())
            asked = json.dumps(request | {"options": {"explain": True}})
            answer = json.loads(harness.run("tilesmith", "tile", "-", "--json", stdin=asked).stdout)
            request["options"] = {"brief": True}
            text, html = self.explain(request), self.explain(request, "--html")
            self.assertEqual(self.explain(request, "--html", server), html)
            cost = answer["plan"]["cost"]
            for pipe in [*cost["pipes"], {"name": "roofline", "cycles": cost["lowerBoundCycles"]}]:
                cycles = int(pipe.get("cycles", 0))
                self.assertRegex(text, f"\n  {pipe['name']} +{cycles}\\b")
                self.assertIn(f"{pipe['name']}{cycles:,}", Page(html).text)
            self.assertGreater(len(answer["verdicts"]), 1)
            for verdict in answer["verdicts"]:
                line = (f"{'won' if verdict.get('chosen') else 'lost'} *{verdict['tilingKey']} *"
                        f"{re.escape(verdict['variant'])}.*{re.escape(verdict['reason'])}")
                self.assertRegex(text, line)
                self.assertRegex(Page(html).text, line)

    def test_a_fused_product_shows_every_scope_and_both_sides(self):
        request = json.loads((CUBE / "linear_bias_gelu.json").read_text())
        answer = harness.run("tilesmith", "tile", "-", "--json", stdin=json.dumps(request))
        plan = json.loads(answer.stdout)["plan"]
        cores = int(plan["blockDim"])
        pipes = {pipe["name"]: int(pipe.get("cycles", 0)) for pipe in plan["cost"]["pipes"]}
        text, page = self.explain(request), Page(self.explain(request, "--html")).text
        for shown in (text, page):
            for scope in ["L1", "L0A", "L0B", "L0C"]:
                self.assertRegex(shown, f"{scope}:? .*%, on each cube core")
            self.assertRegex(shown, "UB:? .*%, on each vector core")
            self.assertIn(f"{cores} cube and {2 * cores} vector", shown)
            self.assertRegex(shown, f"blocks.* on {cores} cube cores")
            self.assertRegex(shown, r"(?s)cube cores\s+cube_load.*vector cores\s+load.*whole chip")
        busiest = max(pipes[name] for name in ["load", "vector", "store"])
        share = busiest / int(plan["cost"]["cycles"])
        self.assertRegex(text, f"vector cores busy +{share:.0%}")
        for name, cycles in pipes.items():
            self.assertRegex(text, f" {name} +{cycles}\\b")

    def test_what_overflows_and_what_would_fit(self):
        # Twice 8 rows of 8,192 B, and 16,384 B more. Rows of 2,048 B fit, as do 2 rows.
        request = quarters() | {"dims": {"n": 8192}, "options": {"pin": {"rows": 8}}}
        page = Page(self.explain(request, "--html", code=1))
        for shown in (self.explain(request, code=1), page.text):
            for words in ["Does not fit UB", "needs 147,456 B of 65,536 B", "81,920 B",
                          "nearest values that fit: rows=2\n", "Drop options.pin",
                          "Cut n from 8192 to 2048\n", "ubBytes=147456\n", "with no overrides"]:
                self.assertIn(words, shown)
        self.assertEqual(page.segments()[-1], ("over", 44.444, 55.556))

    def test_every_scope_that_overflows_is_shown(self):
        tensor = {"dtype": "float16", "shape": [4096, 4096]}
        request = {"platform": {"soc": "910B2"}, "kernel": {"matmul": {"a": tensor, "b": tensor}},
                   "options": {"pin": {"baseM": 256, "baseN": 256, "baseK": 256}}}
        text = self.explain(request, code=1)
        self.assertEqual(sorted(re.findall(r"(\w+): needs ([\d,]+)", text)),
                         [("L0A", "131,072"), ("L0B", "131,072"), ("L0C", "262,144")])
        self.assertIn("Does not fit L0C or L0A or L0B", text)

    def test_an_empty_kernel_and_a_bad_request(self):
        request = json.loads((WORKLOADS / "bert_layer_norm.json").read_text())
        self.assertIn("don't launch", self.explain(request, "--dim=batch=0"))
        result = harness.run("tilesmith", "explain", "-", "--html", stdin="{}")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("INVALID_ARGUMENT", result.stderr)

    def test_names_stay_text_and_the_page_loads_nothing(self):
        name = "'\"><img src=x onerror=f()>&lt;\x1b[2J"
        tensor = {"name": name, "dtype": "float32", "shape": [8]}
        graph = {"inputs": [tensor], "nodes": [{"op": "Relu", "inputs": [name], "output": "y"}],
                 "outputs": ["y"]}
        for request, code in [(quarters(name), 0), (quarters(name) | {"dims": {"n": 10 ** 6}}, 1),
                              ({"platform": {"soc": "910B2"}, "kernel": {"graph": graph}}, 0)]:
            shown = name.replace("\x1b", "\\x1b")
            self.assertIn(shown, self.explain(request, code=code))
            html = self.explain(request, "--html", code=code)
            page = Page(html)
            self.assertIn(shown, page.text)
            self.assertFalse({tag for tag, _ in page.elements} & {"img", "script", "link"})
            self.assertLessEqual(
                {attribute for _, attrs in page.elements for attribute in attrs},
                {"lang", "charset", "name", "content", "http-equiv", "class", "style", "title",
                 "open"})
            self.assertNotRegex(html, r"url\(|@import")


if __name__ == "__main__":
    unittest.main()
