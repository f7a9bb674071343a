# shellcheck shell=bash
# need PACKAGE[=PROBE]... installs the Debian packages that are missing, or lists them where it cannot.

has_package() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "${1%%=*}" 2>/dev/null) == installed* ]]
}

passes_probe() {
  [[ $1 == *=* ]] || return 0
  local probe=${1#*=}
  case $probe in
    python:*) python3 -c "import ${probe#python:}" ;;
    *.h | *.hpp)
      printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$probe" |
        "${CXX:-c++}" ${CONDA_PREFIX:+"-I$CONDA_PREFIX/include"} -E -x c++ -
      ;;
    *) command -v "$probe" ;;
  esac >/dev/null 2>&1
}

need() {
  local check=passes_probe entry missing=()
  if grep -qsE '^ID=debian$' /etc/os-release; then check=has_package; fi
  for entry in "$@"; do
    "$check" "$entry" || missing+=("$entry")
  done
  ((${#missing[@]} > 0)) || return 0

  if [[ $check == passes_probe ]]; then
    echo "Only on Debian can ./dev install packages. Install these and run it again:" >&2
    for entry in "${missing[@]}"; do
      printf "  %-32s (Debian's %s)\n" "${entry#*=}" "${entry%%=*}" >&2
    done
    return 1
  fi
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "There is no sudo here. As root, run: apt-get install ${missing[*]%%=*}" >&2
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]%%=*}"
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${missing[@]%%=*}"
}
