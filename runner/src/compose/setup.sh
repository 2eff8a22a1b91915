#!/bin/sh
# setup.sh KEY PATTERNS COMMAND... runs the command, unless it has run for these same inputs and all
# that it made at the top of the workspace is still there.
key=$1 stamp=$HOME/.ringwall-compose-setup
printf '%s\n' "$2" > /tmp/.ringwall-inputs
shift 2

inputs() {
    git ls-files -z -c -o -i -X /tmp/.ringwall-inputs > /tmp/.ringwall-listed 2> /dev/null &&
        { echo "$key" && xargs -0 sha256sum -- < /tmp/.ringwall-listed 2>&1; } | sha256sum
}

filled() {
    for name in * .[!.]*; do
        [ -z "$(ls -A -- "$name" 2> /dev/null)" ] || printf '%s\n' "$name"
    done
}

filled > /tmp/.ringwall-filled
made=$(tail -n +2 "$stamp" 2> /dev/null)
if now=$(inputs) && [ "$now" = "$(head -n 1 "$stamp" 2> /dev/null)" ] &&
    ! printf %s "$made" | grep -qvxFf /tmp/.ringwall-filled; then
    echo "ringwall: setup has run for these inputs already" >&2
    exit
fi
rm -f "$stamp"
"$@" || exit
# Setup may write its own inputs, as when it makes a lockfile, so they are read again.
now=$(inputs) || exit 0
filled | while IFS= read -r name; do
    if printf %s "$made" | grep -qxF -- "$name" || ! grep -qxF -- "$name" /tmp/.ringwall-filled; then
        printf '%s\n' "$name"
    fi
done | { echo "$now" && cat; } > "$stamp"
