# shellcheck shell=bash
# One tilesmithd in the background of a script.

# start_daemon COMMAND... returns once it listens, and sets daemon_address.
start_daemon() {
  local line
  exec {daemon_log}< <(exec "$@" 2>&1)
  daemon_pid=$!
  trap 'kill "$daemon_pid" 2>/dev/null' EXIT
  while read -r -t 60 -u "$daemon_log" line; do
    echo "$line" >&2
    if [[ $line =~ \"event\":\"listening\",\"address\":\"([^\"]+)\" ]]; then
      # shellcheck disable=SC2034  # For the caller.
      daemon_address=${BASH_REMATCH[1]}
      return 0
    fi
  done
  return 1
}

# stop_daemon [PID] fails unless it exits with 0. PID is the daemon's, if COMMAND only wraps it.
# shellcheck disable=SC2120
stop_daemon() {
  trap - EXIT
  kill "${1:-$daemon_pid}"
  wait "$daemon_pid"
}
