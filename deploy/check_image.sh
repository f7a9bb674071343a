#!/usr/bin/env bash
# Builds the image without a Docker engine or a registry, and calls the daemon in it under mutual
# TLS. Needs root. Arguments go to `buildah bud`; DEBIAN_MIRROR chooses debootstrap's mirror.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source .ci/daemon.sh
work=$PWD/build/image
mkdir -p "$work"
buildah=(buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs)

if ! "${buildah[@]}" inspect --type image localhost/base >/dev/null 2>&1; then
  rm -rf "$work/rootfs"
  debootstrap --variant=minbase bookworm "$work/rootfs" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  rm -f "$work"/rootfs/var/cache/apt/archives/*.deb
  base=$("${buildah[@]}" from scratch)
  "${buildah[@]}" add -q "$base" "$work/rootfs" /
  "${buildah[@]}" commit -q --rm "$base" localhost/base
  rm -rf "$work/rootfs"
fi
# Only Docker's format keeps HEALTHCHECK.
"${buildah[@]}" bud --format docker --isolation chroot --pull-never \
  --build-arg BASE_IMAGE=localhost/base -f deploy/Dockerfile -t localhost/tilesmith "$@" .

setting() { "${buildah[@]}" inspect --type image --format "$1" localhost/tilesmith; }
read -ra entrypoint <<<"$(setting '{{range .Docker.Config.Entrypoint}}{{.}} {{end}}')"
read -ra probe <<<"$(setting '{{range slice .Docker.Config.Healthcheck.Test 1}}{{.}} {{end}}')"

mkdir -p "$work/tls"
tests/server/make_certificates.sh "$work/tls"
chown -R 65532 "$work/tls"
container=$("${buildah[@]}" from --pull-never localhost/tilesmith)
run=("${buildah[@]}" run --isolation chroot -v "$work/tls:/tls" "$container" --)

[[ $("${run[@]}" id -u) == 65532 ]]
refusal=$("${run[@]}" timeout 10 "${entrypoint[@]}" 2>&1) && exit 1
grep -- --plaintext <<<"$refusal"

# The container shares the host's network, so it stays on loopback. A signal to buildah would kill
# the daemon outright, so the daemon leaves its own process id.
# shellcheck disable=SC2016
start_daemon "${run[@]}" sh -c 'echo $$ >/tls/pid && exec "$@"' - "${entrypoint[@]}" \
  --listen=127.0.0.1:0 --tls_cert=/tls/server.crt --tls_key=/tls/server.key --tls_client_ca=/tls/ca.crt
call=("${run[@]}" env TILESMITH_SERVER="$daemon_address" TILESMITH_TLS_CA=/tls/ca.crt
  TILESMITH_TLS_CERT=/tls/server.crt TILESMITH_TLS_KEY=/tls/server.key
  TILESMITH_TLS_SERVER_NAME=tilesmith)
"${call[@]}" "${probe[@]}"
"${call[@]}" tilesmith tile - <examples/workloads/bert_bias_gelu.json
stop_daemon "$(<"$work/tls/pid")"
"${call[@]}" "${probe[@]}" && exit 1

"${buildah[@]}" rm "$container" >/dev/null
"${buildah[@]}" images localhost/tilesmith
echo "The image works."
