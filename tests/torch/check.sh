#!/usr/bin/env bash
# Tests the PyTorch back end. `./dev torch` runs this, with PyTorch and the programs at hand.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
export HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1

printf '%s\n' \
  "tests/torch/models_test.py" \
  "tests/torch/backend_test.py" \
  "tests/torch/onnx_export_test.py" \
  "tests/torch/opinfo.py --operators=40 --samples=2 --least_right=20" \
  "tests/torch/opinfo.py --operators=20 --samples=1 --least_right=8 --seed=1 --dynamic --dtypes bfloat16 int64" \
  "-m mypy --config-file client/python/pyproject.toml --cache-dir=build/torch/mypy client/python/tilesmith" |
  xargs --max-lines=1 --max-procs="$(nproc)" python
