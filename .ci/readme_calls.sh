#!/usr/bin/env bash
# Runs each grpcurl command in README.md, as it is typed there, against a daemon with no flags.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source .ci/daemon.sh

# Debian has no grpcurl.
if ! command -v grpcurl >/dev/null; then
  tools=$PWD/build/grpcurl
  [[ -x $tools/bin/grpcurl ]] || micromamba create -y -q -p "$tools" -c conda-forge grpcurl
  PATH=$tools/bin:$PATH
fi

# A command starts a line of a code block, and goes on until the shell finds it complete.
calls=()
call=
in_block=false
while IFS= read -r line; do
  if [[ $line == '```'* ]]; then
    if $in_block; then in_block=false; else in_block=true; fi
  elif $in_block && [[ -n $call || ${line#\$ } == 'grpcurl '* ]]; then
    call+=${line#\$ }$'\n'
    if [[ $line != *\\ && -z $(bash -n <<<"$call" 2>&1) ]]; then
      calls+=("$call")
      call=
    fi
  fi
done <README.md
if [[ -n $call || ${#calls[@]} -eq 0 ]]; then
  echo "README.md has no grpcurl command, or one that does not end" >&2
  exit 1
fi

# Reflection must describe every service that it lists, health among them, and give JSON's names.
calls+=(
  'grpcurl -plaintext 127.0.0.1:50051 describe | grep TilingService'
  "grpcurl -plaintext 127.0.0.1:50051 grpc.health.v1.Health/Check | grep '\"SERVING\"'"
  'grpcurl -plaintext 127.0.0.1:50051 tilesmith.v1.TilingService/ListPlatforms | grep ubBytes'
)

start_daemon build/release/bin/tilesmithd
for call in "${calls[@]}"; do
  printf '$ %s\n' "$call"
  answer=$(bash -euo pipefail -c "$call" </dev/null)
  [[ -n $answer ]]
  head -n 8 <<<"$answer"
done
stop_daemon
