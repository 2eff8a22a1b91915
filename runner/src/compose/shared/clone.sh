#!/bin/sh
# Carries commits between the checkout and the agent's clone. clone.rs says which part runs where.
set -eu
given=/ringwall/given/repository bundle=/ringwall/outbox/work.bundle
export GIT_LFS_SKIP_SMUDGE=1

git() {
    command git -c core.hooksPath=/dev/null -c gc.auto=0 -c maintenance.auto=false "$@"
}

fail() {
    echo "$1" >&2
    exit 1
}

# Copies the checkout's branches and tags. Its settings, stashes and uncommitted files stay behind.
fetch() {
    cd /checkout
    tip=$(git rev-parse --quiet --verify --short HEAD) || fail "The agent works on a clone, so commit something first."
    branch=$(git symbolic-ref --quiet --short HEAD) || branch=detached
    # The user's global settings are out of sight, but git has noted who last moved HEAD.
    name=$(git config --local user.name || git log -g -1 --format=%gn)
    email=$(git config --local user.email || git log -g -1 --format=%ge)
    git init --quiet --bare "$given"
    cd "$given"
    git config --file ../identity user.name "${name:-Ringwall agent}"
    git config --file ../identity user.email "${email:-agent@ringwall.invalid}"
    git fetch --quiet --prune --update-shallow /checkout '+refs/heads/*:refs/heads/*' '+refs/tags/*:refs/tags/*' +HEAD:refs/checkout
    git update-ref "refs/heads/$branch" refs/checkout
    git symbolic-ref HEAD "refs/heads/$branch"
    echo "The agent works on a clone of $branch, which is at $tip. To bring its work back: $RINGWALL_LAND"
}

# Moves the clone to the checkout's last commit, unless that would leave commits of its own behind.
follow() {
    if [ ! -e .git ]; then
        git init --quiet && git remote add origin "$given" || return
    fi
    git fetch --quiet --prune --update-shallow origin || return
    branch=$(git -C "$given" symbolic-ref --short HEAD) && tip=$(git -C "$given" rev-parse HEAD) || return
    last=$(git config ringwall.followed) || last=$tip
    [ "$last" != "$tip $branch" ] || return 0
    own=$(git rev-list -1 --ignore-missing HEAD "refs/heads/$branch" --not --remotes=origin "${last%% *}" --) || return
    [ -z "$own" ] && git checkout --quiet -B "$branch" "refs/remotes/origin/$branch" -- &&
        git config ringwall.followed "$tip $branch"
}

# An agent may have damaged its clone, and must be able to start and mend it.
clone() {
    cd /workspace
    if ! follow; then
        git ls-files 2> /dev/null | grep -q . || [ -n "$(find . -mindepth 1 -maxdepth 1 ! -name .git)" ] || exit
        echo "The clone has work of its own, so it stays as it is. There, \`git pull\` brings your new commits."
    fi
}

# Commits what the agent has not, and writes its branch to a bundle.
pack() {
    cd /workspace
    rm -f "$bundle"
    git rev-parse --quiet --verify HEAD > /dev/null 2>&1 || fail "The sandbox has no clone yet, or git cannot read it."
    git symbolic-ref --quiet HEAD > /dev/null || git checkout --quiet -B detached
    git add --all
    git diff --cached --quiet || git commit --quiet --no-gpg-sign --message "Keep the work that was not committed"
    [ -z "$(git rev-list -1 HEAD --not --remotes=origin --)" ] ||
        git bundle create --quiet "$bundle" "$(git symbolic-ref HEAD)" --not --remotes=origin
}

# Prints text that an agent may have chosen.
plain() {
    LC_ALL=C tr -c '\n -~' '?'
}

# obeyed COMMIT FILE...: lists the changes that a merge would bring to what Compose, Ringwall or an editor
# obeys. Each `*` in a name stands for a letter that a Mac's disk takes other characters for.
obeyed() {
    commit=$1
    shift
    for file; do
        set -- "$@" ":(icase,literal)$file"
        shift
    done
    for name in 'compo*e*.y*ml' 'doc*er-compo*e*' .env ringwall.toml .ringwall .reygent '.devcontainer*'; do
        set -- "$@" ":(icase,glob)**/$name" ":(icase,glob)**/$name/**"
    done
    for base in $(git merge-base --all HEAD "$commit" || echo HEAD); do
        git diff-tree -r --name-only "$base" "$commit" -- "$@" || return
    done
}

# land STEP FILE...: fetches the bundle into a ref of the checkout. No file of the checkout changes.
land() {
    export GIT_DIR=/checkout/.git
    owner=$(stat -c %u:%g "$GIT_DIR")
    [ "$owner" = "$(id -u):$(id -g)" ] || fail "This checkout's files belong to $owner. Run \`export RINGWALL_USER=$owner\`."
    [ "$(head -n 1 "/steps/$1")" = 0 ] || fail "$(tail -n +2 "/steps/$1" | plain)"
    shift
    if [ ! -f "$bundle" ] || [ -L "$bundle" ]; then
        echo "The clone has no work that you lack."
        return
    fi
    # An agent that still runs could replace the bundle, so one copy is both checked and fetched.
    cp "$bundle" /tmp/work.bundle
    ref=$(git bundle list-heads /tmp/work.bundle 2> /dev/null | head -n 1 | cut -d ' ' -f 2)
    # The name is shown as part of a command.
    branch=$(printf %s "${ref#refs/heads/}" | LC_ALL=C tr -c 'A-Za-z0-9._/-' _)
    held=refs/remotes/ringwall-held/$branch
    git -c transfer.fsckObjects=true fetch --quiet --no-tags --no-recurse-submodules /tmp/work.bundle "+$ref:$held" 2> /tmp/said ||
        fail "$(plain < /tmp/said)"
    changed=$(obeyed "$held" "$@")
    if [ -n "$changed" ]; then
        echo "The work changes files that decide what the next sandbox may do:"
        echo "$changed" | head -n 20 | plain | sed 's/^/  /'
        echo "So it is held as ringwall-held/$branch. Read it before you merge it or switch to it:"
        echo "  git diff HEAD...ringwall-held/$branch"
        exit 3
    fi
    git update-ref --create-reflog -m land "refs/remotes/ringwall/$branch" "$held"
    git update-ref -d "$held"
    echo "The work is on ringwall/$branch. To see it, and then to take it:"
    echo "  git diff HEAD...ringwall/$branch"
    echo "  git merge ringwall/$branch"
}

part=$1
shift
case $part in
fetch) fetch ;;
clone) clone ;;
pack) pack ;;
land) land "$@" ;;
esac
