# shellcheck shell=bash disable=SC2154 # repo, cache and build come from common.sh
# Sets cargo up to build against the Slurm in a tree from ci/tree. Source common.sh first.

use_slurm() {
  need_packages build-essential libclang-dev
  local oldest triple
  oldest=$("$repo/ci/tree" 22.05)
  triple=$(rustc -vV | sed -n 's/^host: //p' | tr 'a-z-' 'A-Z_')
  # Linking against the oldest tree's C library makes programs that run in every tree, and on a newer host.
  mkdir -p "$build"
  printf '#!/bin/sh\nexec cc --sysroot="%s" "$@"\n' "$oldest" >"$build/cc.new"
  chmod +x "$build/cc.new"
  cmp -s "$build/cc.new" "$build/cc" || mv "$build/cc.new" "$build/cc"
  SLURM_PREFIX=$("$repo/ci/tree" "$1")/usr
  export "CARGO_TARGET_${triple}_LINKER=$build/cc" CC=$build/cc SLURM_PREFIX SLURM_RUNTIME_PREFIX=/usr
  export CARGO_TARGET_DIR=$build/cargo-$1
}

# Installs ci/requirements.txt, and prints the folder with its programs.
python_tools() {
  local venv=$cache/python
  if ! cmp -s "$repo/ci/requirements.txt" "$venv/requirements.txt"; then
    need_packages python3-venv
    say "installing the Python tools into $venv"
    /usr/bin/python3 -m venv --clear "$venv"
    timeout 900 "$venv/bin/pip" install --quiet --requirement "$repo/ci/requirements.txt" >&2 || return
    cp "$repo/ci/requirements.txt" "$venv/"
  fi
  echo "$venv/bin"
}

# Builds a test program, and prints its path.
test_program() {
  cargo test --manifest-path "$repo/Cargo.toml" --locked --no-run --message-format json-render-diagnostics "$@" |
    sed -n '/"profile":{[^}]*"test":true/s/.*"executable":"\([^"]*\)".*/\1/p'
}
