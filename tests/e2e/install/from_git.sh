#!/bin/bash
# from_git.sh BUILT CARGO_HOME PREFIX installs the working tree under PREFIX as a stranger would,
# but with no optimisation. What cargo compiles is kept beside the folder BUILT. So dependencies are
# compiled once, and Ringwall's own code again whenever a file of the snapshot has changed.
set -euo pipefail
built=$1 cargo_home=$2 prefix=$3

# `cargo install` builds each program with only its own features, so many dependencies differ from
# the workspace's and need a folder of their own.
target=$(dirname "$built")/install-test
mkdir -p "$target/debug"
exec {lock}> "$target/lock"
flock "$lock"
trap 'chown --recursive --no-dereference --reference "$built" "$target"' EXIT

# The tree goes into a repository of its own, so that changes that are not committed are tested too.
# With a fixed date, the same files give the same commit, which cargo knows that it has built.
export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_DATE=2000-01-01T00:00:00Z
repository=$target/ringwall.git
rm -rf "$repository"
git init --quiet --bare "$repository"
snapshot=(git --git-dir "$repository" --work-tree . -c user.name=Lab -c user.email=lab@lab.test)
"${snapshot[@]}" add --all -- . :!docs :!tests/e2e :!tests/guards
"${snapshot[@]}" commit --quiet --message Snapshot

# Cargo would keep the clone and the crates of every earlier commit.
clones=$target/clones/$("${snapshot[@]}" rev-parse HEAD)
if [ ! -d "$clones" ]; then
    rm -rf "$target/clones"
    find "$target/debug" -maxdepth 2 -mindepth 1 -name '*ringwall*' -prune -exec rm -rf {} +
fi
mkdir -p "$clones" "$cargo_home/git"
chown --reference "$cargo_home" "$cargo_home/git"
# Cargo's git library refuses a clone that another user owns.
chown --recursive --no-dereference "$(id -u)" "$clones"
mount --bind "$clones" "$cargo_home/git"
cd /

export CARGO_INCREMENTAL=0 RUSTFLAGS=-Copt-level=0
install=(cargo install --locked --git "file://$repository" --debug --target-dir "$target" --root "$prefix")
# Offline, cargo does not clone even a local repository, and online it asks the registry about each
# crate. So the first call only clones: it stops there because it names no package.
if "${install[@]}"; then exit 1; fi
"${install[@]}" --offline ringwall ringwall-proxy ringwall-init
chmod -R a+rX "$prefix"
