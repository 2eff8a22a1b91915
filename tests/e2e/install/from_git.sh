#!/bin/bash
# from_git.sh WORK BUILT CARGO_HOME PREFIX installs the working tree under PREFIX as a stranger
# would, but with no optimisation. All of Ringwall's own code is compiled. Its dependencies are
# compiled once, and kept beside the folder BUILT.
set -euo pipefail
work=$1 built=$2 cargo_home=$3 prefix=$4

# The tree goes into a repository of its own, so that changes that are not committed are tested too.
export GIT_CONFIG_GLOBAL=/dev/null
git init --quiet --bare "$work/ringwall.git"
snapshot=(git --git-dir "$work/ringwall.git" --work-tree . -c user.name=Lab -c user.email=lab@lab.test)
"${snapshot[@]}" add --all
"${snapshot[@]}" commit --quiet --message Snapshot

# `cargo install` builds each program with only its own features, so many dependencies differ from
# the workspace's. This folder keeps them between runs, and cargo decides which are still fresh.
target=$(dirname "$built")/install-test
mkdir -p "$target/debug"
exec {lock}> "$target/lock"
flock "$lock"

# This leaves only third-party crates in the folder, and gives them to the owner of the build.
clean_target() {
    find "$target/debug" -maxdepth 2 -mindepth 1 -name '*ringwall*' -prune -exec rm -rf {} +
    chown --recursive --reference "$built" "$target"
}
clean_target
trap clean_target EXIT

mkdir -p "$work/clones" "$cargo_home/git"
chown --reference "$cargo_home" "$cargo_home/git"
mount --bind "$work/clones" "$cargo_home/git"
cd "$work"

export CARGO_INCREMENTAL=0 RUSTFLAGS=-Copt-level=0
install=(cargo install --locked --git "file://$work/ringwall.git" --debug --target-dir "$target" --root "$prefix")
# Offline, cargo does not clone even a local repository, and online it asks the registry about each
# crate. So the first call only clones: it stops there because it names no package.
if "${install[@]}"; then exit 1; fi
"${install[@]}" --offline ringwall ringwall-proxy ringwall-init
chmod -R a+rX "$prefix"
