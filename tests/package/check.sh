#!/usr/bin/env bash
# Tries the release build as users get it, outside the checkout: installed, from the .deb, and by
# FetchContent from this repository's HEAD.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=.ci/daemon.sh
source "$root/.ci/daemon.sh"
work=$(mktemp -d)
cd "$work"
cp -r "$root/examples/cpp_client" example
cp "$root/examples/workloads/bert_bias_gelu.json" request.json

# try_example NAME PREFIX CMAKE_OPTION: builds the example, and runs it against PREFIX's daemon.
# PREFIX's command also generates a kernel and runs it.
try_example() {
  cmake -S example -B "$1" -G Ninja --log-level=WARNING "${@:3}"
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  start_daemon "$2/bin/tilesmithd" --listen=127.0.0.1:0
  "$2/bin/tilesmith" health --server="$daemon_address"
  # 95 rows fit twice in UB, which makes 11 tiles, and 91 rows are the fewest that do.
  "$1/tile_rows" "$daemon_address" | grep -x '91 rows, from the server'
  "$2/bin/tilesmith" generate request.json --out "$1/kernel" --server="$daemon_address"
  "$2/bin/tilesmith" run request.json --dim tokens=3 --source "$1/kernel/kernel.asc" | grep '^passed'
  stop_daemon
  "$1/tile_rows" "$daemon_address" | grep -x '91 rows, from the fallback'
}

echo "== cmake --install"
cmake --install "$root/build/release" --prefix staged >/dev/null
mv staged installed # Nothing may depend on where it was put.
protoc -Iinstalled/include --descriptor_set_out=/dev/null tilesmith/v1/tiling_service.proto
try_example with_install installed -DCMAKE_PREFIX_PATH="$work/installed"

echo "== .deb"
cpack --config "$root/build/release/CPackConfig.cmake" -B packages
dpkg-deb --field packages/*.deb Depends | grep libgrpc
dpkg-deb --extract packages/*.deb unpacked
test -f unpacked/usr/include/tilesmith/v1/tiling_service.proto
try_example with_deb unpacked/usr -DCMAKE_PREFIX_PATH="$work/unpacked/usr"
cp packages/*.deb "$root/build/release"

echo "== FetchContent"
try_example with_fetch installed -DTILESMITH_GIT_URL="file://$root" \
  -DTILESMITH_GIT_TAG="$(git -C "$root" rev-parse HEAD)" -DCMAKE_UNITY_BUILD=ON

rm -rf "$work"
echo "All three work. The package is" "$root"/build/release/*.deb
