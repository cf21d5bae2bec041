# Shared by the set-up scripts. They report on stderr and keep stdout for their answer.
# shellcheck shell=bash

tools_dir=${XDG_CACHE_HOME:-$HOME/.cache}/ocdock-dev
# Short, because the paths of the sockets below it are limited to about 100 bytes.
export engine_dir=${OCDOCK_ENGINE_DIR:-/var/lib/ocdock-engine}

say() { printf 'set-up: %s\n' "$*" >&2; }

# die CAUSE FIX
die() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

is_root_on_debian() { [ "$(id -u)" = 0 ] && have apt-get; }

# need_debian INSTEAD PACKAGE…: installs those that are missing, or ends with the advice INSTEAD.
need_debian() {
  local instead=$1 package missing=()
  shift
  for package in "$@"; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  is_root_on_debian || die "installing ${missing[*]} needs root on Debian or Ubuntu" "$instead"
  say "installing with apt-get: ${missing[*]}"
  # One unreachable source fails the update, though the others may well have the packages.
  apt-get update -qq >&2 || true
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}

# conda_create INSTEAD FOLDER ARGUMENT…: installs conda-forge packages into FOLDER.
conda_create() {
  local instead=$1 folder=$2
  shift 2
  have micromamba || die "micromamba is missing, so conda-forge's $1 cannot be installed" "$instead"
  say "installing conda-forge's $1 into $folder"
  micromamba create --quiet --yes --override-channels --channel conda-forge \
    --root-prefix "$tools_dir/conda" --prefix "$folder" "$@" </dev/null >&2
}

engine_answers() { docker version >/dev/null 2>&1; }

has_image() { docker image inspect "$1" >/dev/null 2>&1; }

pull() {
  [ -z "${OCDOCK_NO_REGISTRY:-}" ] || return 1
  say "pulling $1"
  docker pull --quiet "$1" >&2
}
