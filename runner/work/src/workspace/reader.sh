#!/bin/sh
# Reads one repository of a clone, in a container with no network. Only `ignore`, `remote` and
# `unlock` write.
# Usage: reader.sh FOLDER OBJECT_FORMAT VERB [ARGUMENT...]
#
# Git gets a folder of its own that links to the clone's data and not to its configuration, so no
# hook, filter or monitor of the agent's runs.
set -eu
command -v git >/dev/null || { echo "the sandbox's image has no git" >&2; exit 127; }
cd "$1"
format=$2 verb=$3
shift 3

real=$(git rev-parse --resolve-git-dir "$PWD/.git")
GIT_DIR=$(mktemp -d)
export GIT_DIR GIT_OPTIONAL_LOCKS=0 GIT_NO_REPLACE_OBJECTS=1 LC_ALL=C
export GIT_WORK_TREE="$PWD"
# Every landing waits for this script, so the shell writes what `git init` and `git config` would.
echo 'ref: refs/heads/none' >"$GIT_DIR/HEAD"
printf '%s\n' '[core]' 'repositoryFormatVersion = 1' 'bare = false' 'fileMode = true' \
    'quotePath = false' '[extensions]' "objectFormat = $format" >"$GIT_DIR/config"
tab=$(printf '\t')

borrow() {
    for name in "$@"; do
        if [ -e "$real/$name" ]; then ln -s "$real/$name" "$GIT_DIR/$name"; fi
    done
}
borrow objects shallow

# Prints each line of a command's output after KIND. Git only warns of much that it cannot read,
# so those warnings are reported, and so is a failure.
list() {
    kind=$1
    shift
    if ! ("$@") >"$GIT_DIR/output" 2>"$GIT_DIR/messages"; then
        { cat "$GIT_DIR/messages" || true; echo "$1${2:+ $2} failed"; } | report_unread
    elif [ -s "$GIT_DIR/messages" ]; then
        sed -En '/could not open|ermission denied|name too long|put\/output|I\/O error|broken/p' \
            "$GIT_DIR/messages" | report_unread
    fi
    if [ -s "$GIT_DIR/output" ]; then sed "s/^/$kind /" "$GIT_DIR/output"; fi
}

report_unread() {
    sed -n '1,5s/^/unread /p'
}

# A folder that cannot be listed counts as holding something.
holds_anything() {
    ! held=$(ls -A "$1" 2>&1) || [ -n "$held" ]
}

# Prints the tracked files that differ from HEAD, each after a mark of what it is now.
changed() {
    # This index has no sizes, times or flags, so git has to read every file.
    git update-index -q --refresh || return
    # A submodule is surveyed by itself: git would read it with the agent's configuration.
    git diff-files --ignore-submodules=dirty >"$GIT_DIR/differences" || return
    # Each mark takes a process, and a file with none counts as work.
    marks_left=2000
    while IFS= read -r line; do
        path=${line#*"$tab"} mark=unknown marks_left=$((marks_left - 1))
        # shellcheck disable=SC2086 # The line starts with both modes, both ids and the status.
        set -- ${line%%"$tab"*}
        if [ "$5" = D ]; then
            mark=deleted
        elif [ "$marks_left" -ge 0 ] && [ -f "./$path" ] && [ ! -L "./$path" ] &&
            id=$(git hash-object --no-filters -- "$path"); then
            mark=$2:$id
        fi
        # Git calls a file changed if it would convert its line ends, though no byte differs.
        [ ":$mark" = "$1:$3" ] || printf '%s %s\n' "$mark" "$path"
    done <"$GIT_DIR/differences"
}

# Prints the LFS files whose object the clone lacks. Only a pointer to such a file can land.
without_lfs_object() {
    command -v git-lfs >/dev/null || return 0
    tracked=$(git ls-files ':(attr:filter=lfs)') || return
    [ -n "$tracked" ] || return 0
    git lfs ls-files --long "$tree" >"$GIT_DIR/large" || return
    sed -En 's|^((..)(..)[0-9a-f]*) \* |\2/\3/\1 |p' "$GIT_DIR/large" >"$GIT_DIR/pointers" || return
    while read -r object path; do
        [ -f "$real/lfs/objects/$object" ] || printf '%s\n' "$path"
    done <"$GIT_DIR/pointers"
}

# Prints a path that git has quoted. Git's escapes are those of printf, but for the quotation mark.
unquote() {
    escaped=$(printf '%s\n' "$1" | sed -E 's/^"(.*)"$/\1/; s/%/%%/g; s/(\\\\)|\\(")/\1\2/g') || return
    # shellcheck disable=SC2059 # Each percent sign is doubled, so only the escapes have an effect.
    printf "./$escaped"
}

# Prints the submodules that hold anything, and the tracked folders that are repositories too.
nested() {
    git ls-tree -r -d "$tree" >"$GIT_DIR/folders" || return
    while IFS= read -r line; do
        path=${line#*"$tab"}
        case $line in
        # A submodule with a quoted name is not looked into, and counts as holding something.
        160000*"$tab"\"*) ;;
        160000*) if [ ! -d "./$path" ] || ! holds_anything "./$path"; then continue; fi ;;
        *"$tab"\"*)
            repository=$(unquote "${path%\"}/.git\"") || return
            [ -e "$repository" ] || continue
            ;;
        *) [ -e "./$path/.git" ] || continue ;;
        esac
        printf '%s\n' "$path"
    done <"$GIT_DIR/folders"
}

# Removes the lock files in a folder and in those below it.
unlock() {
    for entry in "$1"/*; do
        case $entry in
        *.lock) rm -f "$entry" ;;
        *) if [ -d "$entry" ] && [ ! -L "$entry" ]; then unlock "$entry"; fi ;;
        esac
    done
}

case $verb in
survey)
    borrow refs packed-refs info
    for shared in "$real"/sharedindex.*; do borrow "${shared##*/}"; done
    cat "$real/HEAD" >"$GIT_DIR/HEAD"
    if command -v git-lfs >/dev/null; then
        printf '%s\n' '[filter "lfs"]' 'process = git-lfs filter-process' >>"$GIT_DIR/config"
        mkdir "$GIT_DIR/lfs"
        borrow lfs/objects
    fi
    list ref git for-each-ref --format='%(objectname) %(refname)'
    list seen ls -R "$real/refs" >"$GIT_DIR/listed"
    sed '/^seen /d' "$GIT_DIR/listed"
    if tree=$(git rev-parse --quiet --verify HEAD); then
        echo "ref $tree HEAD"
    else
        tree=$(git hash-object -t tree /dev/null)
    fi
    if [ -e "$real/logs/HEAD" ]; then
        list detached sed -En "s/^[^$tab]*${tab}checkout: moving from ([0-9a-f]{40,64}) to .*/\\1/p" \
            "$real/logs/HEAD"
    fi
    for others in worktrees modules; do
        if [ -e "$real/$others" ] && holds_anything "$real/$others"; then
            echo "repositories .git/$others"
        fi
    done
    # These can hold stashed changes and patches that no ref names.
    for state in rebase-merge rebase-apply MERGE_AUTOSTASH; do
        if [ -e "$real/$state" ]; then echo "unfinished .git/$state"; fi
    done
    list staged env GIT_INDEX_FILE="$real/index" \
        git diff-index --cached --name-only --ignore-submodules=dirty "$tree"
    list seen git read-tree "$tree"
    list changed changed
    list 'changed unknown' without_lfs_object
    list untracked git ls-files --others --exclude-standard --directory --no-empty-directory
    if [ "$*" = files ]; then list file git ls-files --others --exclude-standard; fi
    list nested nested
    ;;
bundle)
    # Arguments: each commit to send, and ^COMMIT for each that the host has. The clone may lack
    # some of those, and a submodule may lack a commit that its parent names.
    mkdir "$GIT_DIR/refs"
    for commit in "$@"; do
        shift
        git cat-file -e "${commit#^}" 2>/dev/null || continue
        case $commit in
        ^*) set -- "$@" "$commit" ;;
        *) git update-ref "refs/heads/$commit" "$commit" 2>/dev/null ;;
        esac
    done
    first=$(git rev-list -n 1 --branches "$@")
    if [ -n "$first" ]; then git bundle create --quiet - --branches "$@"; fi
    ;;
lfs)
    # Argument: the most bytes that the objects may come to. They are measured before any is sent.
    room=$1
    cat >"$GIT_DIR/objects-wanted"
    while read -r object; do
        file=$real/lfs/objects/$object
        if [ -f "$file" ]; then room=$((room - $(wc -c <"$file"))); fi
    done <"$GIT_DIR/objects-wanted"
    [ "$room" -ge 0 ] || { echo "the LFS objects are larger than $(($1 >> 30)) GiB" >&2; exit 1; }
    while read -r object; do
        file=$real/lfs/objects/$object
        if [ -f "$file" ]; then wc -c <"$file" && cat "$file"; else echo; fi
    done <"$GIT_DIR/objects-wanted"
    ;;
ignore)
    mkdir -p "$real/info"
    # The file is replaced in one step, since a pattern that was cut short could hide more.
    { cat "$real/info/exclude" 2>/dev/null || true; cat; } >"$real/info/exclude.new"
    mv -f "$real/info/exclude.new" "$real/info/exclude"
    ;;
remote)
    # Arguments: a remote's name, and its URL.
    git config --file "$real/config" --replace-all "remote.$1.url" "$2"
    git config --file "$real/config" --replace-all "remote.$1.fetch" "+refs/heads/*:refs/remotes/$1/*"
    # A tag that came along would look like work that only this clone has.
    git config --file "$real/config" --replace-all "remote.$1.tagOpt" --no-tags
    ;;
unlock)
    # Argument: the remote that an earlier sandbox was given, if any.
    rm -f "$real"/*.lock
    [ "$#" = 0 ] || git config --file "$real/config" --remove-section "remote.$1" || true
    unlock "$real/refs"
    unlock "$real/logs"
    # Release 0.1.0 set these, and with them git misses a file that is replaced by one of its size.
    for key in core.checkStat core.trustCtime; do
        git config --file "$real/config" --unset "$key" || true
    done
    ;;
esac
