# shellcheck shell=bash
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
  export "CARGO_TARGET_${triple}_LINKER=$build/cc" CC=$build/cc SLURM_PREFIX
  export CARGO_TARGET_DIR=$build/cargo-$1
}
