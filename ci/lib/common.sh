# shellcheck shell=bash
# What every script under ci/ shares: paths, messages and package installation.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Downloads and compiled dependencies live outside the checkout, so that a fresh clone finds them warm.
cache=${RIGHTSIZE_CI_CACHE:-/var/cache/slurm-rightsize-ci}
build=$repo/target/ci
export repo cache build

say() { printf '== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Runs the calling script again as root, which namespaces and cgroups need.
become_root() {
  ((EUID != 0)) || return 0
  command -v sudo >/dev/null || die "the test cluster needs root, and sudo is not installed"
  exec sudo env "PATH=$PATH:/usr/sbin:/sbin" "CARGO_HOME=${CARGO_HOME:-$HOME/.cargo}" \
    "RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}" "RIGHTSIZE_CI_CACHE=$cache" "$0" "$@"
}

# Installs those of the named Debian packages that are missing. None of them is a service.
need_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  timeout 600 apt-get -qq update >&2
  DEBIAN_FRONTEND=noninteractive timeout 1800 apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Prints the cgroup version that holds this machine's memory controller.
host_cgroup() {
  if grep -qE '^[0-9]+:([^:]*,)?memory[,:]' /proc/self/cgroup; then echo v1; else echo v2; fi
}
