import tempfile

import harness
import tilesmith.torch  # noqa: F401
import torch

_CACHE = tempfile.TemporaryDirectory()


def compiled(function, dynamic=None, **options):
    options = {"strict": True, "cache": _CACHE.name, **options}
    return torch.compile(function, backend="tilesmith", dynamic=dynamic, fullgraph=True,
                         options=options)


class TestCase(harness.TestCase):
    def setUp(self):
        torch._dynamo.reset()
        torch.manual_seed(0)
