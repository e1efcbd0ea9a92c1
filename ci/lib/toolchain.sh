# shellcheck shell=bash disable=SC2154 # repo, cache and build come from common.sh
# Sets cargo up to build against the Slurm in a tree from ci/tree. Source common.sh first.

use_slurm() {
  need_packages build-essential libclang-dev
  local oldest triple
  oldest=$("$repo/ci/tree" 22.05)
  triple=$(rustc -vV | sed -n 's/^host: //p' | tr 'a-z-' 'A-Z_')
  # Linking against the oldest tree's C library makes programs that run in every tree, and on a newer host.
  # Cargo builds everything again if the linker's path changes, so that path is not the checkout's.
  printf '#!/bin/sh\nexec cc --sysroot="%s" "$@"\n' "$oldest" >"$cache/cc.$$"
  chmod +x "$cache/cc.$$"
  mv "$cache/cc.$$" "$cache/cc"
  mkdir -p "$build"
  SLURM_PREFIX=$("$repo/ci/tree" "$1")/usr
  export "CARGO_TARGET_${triple}_LINKER=$cache/cc" CC=$cache/cc SLURM_PREFIX SLURM_RUNTIME_PREFIX=/usr
  export CARGO_TARGET_DIR=$build/cargo-$1
}

# Prints the folder in which the dependencies are kept for later checkouts, compiled by this compiler.
kept_dependencies() {
  echo "$cache/dependencies/$({ rustc -vV && cat "$repo"/Cargo.{toml,lock}; } | sha256sum | cut -c1-16)"
}

# Gives a checkout that has built nothing the dependencies that an earlier one compiled.
borrow_dependencies() {
  local kept
  kept=$(kept_dependencies)
  [[ -e $build/cargo-22.05 || ! -d $kept ]] || cp -a "$kept/." "$build/"
}

# Keeps this checkout's compiled dependencies in place of any others, and nothing of the product itself.
keep_dependencies() {
  local kept new=$cache/dependencies/new folder profile
  kept=$(kept_dependencies)
  [[ ! -d $kept ]] || return 0
  rm -rf "$cache/dependencies" && mkdir -p "$new"
  tar -C "$build" --exclude incremental --format posix -c cargo-22.05 cargo-lacking cargo-alone | tar -C "$new" -x
  for folder in "$new"/*; do
    for profile in dev release; do
      cargo clean --quiet --manifest-path "$repo/Cargo.toml" --package slurm-rightsize --profile "$profile" --target-dir "$folder"
    done
  done
  mv "$new" "$kept"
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
