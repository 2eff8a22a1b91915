#!/bin/sh
# Carries commits between the checkout and the agent's clone. clone.rs says which part runs where.
set -eu
given=/ringwall/given/repository outbox=/ringwall/outbox
export GIT_LFS_SKIP_SMUDGE=1

git() {
    command git -c core.hooksPath=/dev/null -c gc.auto=0 -c maintenance.auto=false "$@"
}

fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

# Copies the checkout's branches and tags. Its settings, stashes and uncommitted files stay behind.
fetch() {
    cd /checkout
    tip=$(git rev-parse --quiet --verify --short HEAD) || fail "The agent works on a clone, so commit something first."
    branch=$(git branch --show-current) format=$(git rev-parse --show-object-format)
    # The user's global settings are out of sight, but git has noted who last moved HEAD.
    name=$(git config --local user.name || git log -g -1 --format=%gn || true)
    email=$(git config --local user.email || git log -g -1 --format=%ge || true)
    git init --quiet --bare --object-format="$format" "$given"
    cd "$given"
    git config --file ../identity user.name "${name:-Ringwall agent}"
    git config --file ../identity user.email "${email:-agent@ringwall.invalid}"
    git fetch --quiet --prune --update-shallow /checkout '+refs/heads/*:refs/heads/*' '+refs/tags/*:refs/tags/*' +HEAD:refs/checkout ||
        fail "The checkout must have all its own objects, so clone it without --filter, --shared or --reference."
    git update-ref "refs/heads/${branch:=detached}" refs/checkout
    git symbolic-ref HEAD "refs/heads/$branch"
    echo "The agent works on a clone of $branch, which is at $tip. To get its commits: $RINGWALL_LAND"
}

# Moves the clone to the checkout's last commit, unless that would disturb work of its own.
follow() {
    if [ ! -e .git ]; then
        git init --quiet --object-format="$(git -C "$given" rev-parse --show-object-format)" &&
            git remote add origin "$given" && git config pull.rebase false || return
    fi
    git fetch --quiet --prune --tags --force --update-shallow origin || return
    branch=$(git -C "$given" branch --show-current) && tip=$(git -C "$given" rev-parse HEAD) || return
    last=$(git config ringwall.followed) || last=$tip
    [ "$last" != "$tip $branch" ] || return 0
    own=$(git rev-list -1 --ignore-missing HEAD "refs/heads/$branch" --not --remotes=origin "${last%% *}" --) || return
    [ "$last" = "$tip" ] || [ "$branch" = "$(git branch --show-current)" ] || own=$own$(git status --porcelain)
    [ -z "$own" ] && git checkout --quiet -B "$branch" "refs/remotes/origin/$branch" -- &&
        git config ringwall.followed "$tip $branch"
}

# Writes the commits of the clone's branch that the checkout lacks to a bundle, and prints what else it has.
pack() {
    rm -f "$outbox/work.bundle"
    ref=$(git symbolic-ref --quiet HEAD) || ref=HEAD
    own=$(git rev-list -1 HEAD --not --remotes=origin --) || return
    [ -z "$own" ] || git bundle create --quiet "$outbox/work.bundle" "$ref" --not --remotes=origin || return
    git for-each-ref --format='%(refname)' refs/heads refs/stash | head -n 100 | while read -r other; do
        [ -z "$(git rev-list -1 "$other" --not HEAD --remotes=origin --)" ] ||
            echo "The clone also has work on ${other#refs/heads/}. Only the branch that it is on is landed."
    done
    [ -z "$(git --no-optional-locks status --porcelain)" ] ||
        printf '%s\n' "The clone also has changes that are not committed. To land those too, first run:" \
            "  $RINGWALL_AGENT sh -c 'git add --all && git commit --message Work'"
}

# An agent may have damaged its clone, and must be able to start and mend it.
clone() {
    cd /workspace
    if ! follow; then
        [ -n "$(find . -mindepth 1 -maxdepth 1 ! -name .git)" ] || exit 1
        echo "The clone stays as it is, since it has work of its own or git cannot move it. There, \`git pull\` brings your new commits."
    fi
    pack > "$outbox/notes" 2>&1 || echo "Git cannot read the clone, so its work is not landed." >> "$outbox/notes"
}

# Prints text that an agent may have chosen.
plain() {
    LC_ALL=C tr -c '\n -~' '?'
}

# obeyed COMMIT FILE...: lists each file that Compose, Ringwall or an editor obeys, and that the commit
# could change.
obeyed() {
    commit=$1
    shift
    # A Compose file can include or extend another of any name.
    git grep -zlE "(services|include)[\"']? *:" HEAD -- ':(icase)*.yml' ':(icase)*.yaml' | tr '\0' '\n' > /tmp/included
    while IFS= read -r file; do
        set -- "$@" "${file#HEAD:}"
    done < /tmp/included
    for file; do
        set -- "$@" ":(icase,literal)$file"
        shift
    done
    for name in .env ringwall.toml .ringwall .reygent '.devcontainer*'; do
        set -- "$@" ":(icase,glob)**/$name" ":(icase,glob)**/$name/**"
    done
    # A Mac's disk takes the long s and the Kelvin sign for these letters.
    for s in s "$(printf '\305\277')"; do
        for start in '' docker- "doc$(printf '\342\204\252')er-"; do
            set -- "$@" ":(icase,glob)**/${start}compo${s}e.*y*ml"
        done
    done
    # A change that a later commit undoes still counts, since the next work could start between the two.
    git rev-list "HEAD..$commit" > /tmp/commits || return
    git diff-tree --stdin -r -c --root --no-commit-id --name-only -- "$@" < /tmp/commits || return
    for base in $(git merge-base --all HEAD "$commit" || echo HEAD); do
        git diff-tree -r --name-only "$base" "$commit" -- "$@" || return
        # A merge follows renames, so it can take an edit of any file into one that is new since the base.
        git diff-tree -r --name-only --diff-filter=A "$base" HEAD -- "$@" || return
    done
}

# read_untrusted FILE: prints the start of a file that an agent's code could have written.
read_untrusted() {
    if [ -f "$1" ] && [ ! -L "$1" ]; then head -c 16384 "$1" | plain; fi
}

# land STEPS FILE...: fetches the bundle into a ref of the checkout. No file of the checkout changes.
land() {
    for step in $1; do
        outcome=$(read_untrusted "/steps/$step")
        [ "$(printf '%s\n' "$outcome" | head -n 1)" = 0 ] || fail "$(printf '%s\n' "$outcome" | tail -n +2)"
    done
    shift
    export GIT_DIR=/checkout/.git
    trap 'read_untrusted "$outbox/notes"' EXIT
    if [ ! -f "$outbox/work.bundle" ] || [ -L "$outbox/work.bundle" ]; then
        echo "The clone's branch has no commit that you lack."
        return
    fi
    # Another start could replace the bundle, so one copy is both checked and fetched.
    cp "$outbox/work.bundle" /tmp/work.bundle
    ref=$(git bundle list-heads /tmp/work.bundle 2> /dev/null | head -n 1 | cut -d ' ' -f 2)
    # The name is shown as part of a command. With no slash in it, no earlier ref is in its way.
    branch=$(printf %s "${ref#refs/heads/}" | LC_ALL=C tr -c 'A-Za-z0-9._' -)
    held=refs/remotes/ringwall-held/$branch
    git -c transfer.fsckObjects=true fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules /tmp/work.bundle "+$ref:$held" 2> /tmp/said ||
        fail "$(plain < /tmp/said)"
    changed=$(obeyed "$held" "$@")
    if [ -n "$changed" ]; then
        echo "Merging this work could change files that decide what the next sandbox may do:"
        printf '%s\n' "$changed" | sort -u | head -n 20 | plain | sed 's/^/  /'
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
land) land "$@" ;;
esac
