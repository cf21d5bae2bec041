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

# become_root INSTEAD ARGUMENT…: runs this script again under sudo, unless this is root.
become_root() {
  [ "$(id -u)" != 0 ] || return 0
  sudo -n true 2>/dev/null || die "a second engine needs root" "$1"
  say "using sudo for a second engine"
  exec sudo -n --preserve-env=DOCKER_HOST,OCDOCK_ENGINE_DIR "$0" "${@:2}"
}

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

# engine_is_running DIR: asks the process itself, since the number in a stale pid file may be another program's by now.
engine_is_running() {
  [ -r "$1/pid" ] && grep -qszxF -- "$1/pid" "/proc/$(cat "$1/pid")/cmdline"
}

# await_engine DIR INSTEAD: prints its DOCKER_HOST once it answers.
await_engine() {
  for _ in $(seq 120); do
    if DOCKER_HOST=unix://$1/docker.sock engine_answers; then
      echo "unix://$1/docker.sock"
      return
    fi
    sleep 0.5
    engine_is_running "$1" || kill -0 "${!:-}" 2>/dev/null || break
  done
  tail -n 20 "$1/log" >&2
  die "the private engine did not start; its log is $1/log" "$2"
}

# stop_engine DIR
stop_engine() {
  if ! engine_is_running "$1"; then
    say "no private engine is running in $1"
    return
  fi
  kill "$(cat "$1/pid")"
  for _ in $(seq 120); do
    engine_is_running "$1" || return 0
    sleep 0.5
  done
  die "the private engine is still running after a minute" "see $1/log"
}

has_image() { docker image inspect "$1" >/dev/null 2>&1; }

pull() {
  [ -z "${OCDOCK_NO_REGISTRY:-}" ] || return 1
  say "pulling $1"
  docker pull --quiet "$1" >&2
}
