#!/bin/sh
# Run inside the sandbox: shows what it allows and what it refuses.

try() {
    what=$1
    shift
    if "$@" >/dev/null 2>&1; then echo "worked:  $what"; else echo "refused: $what"; fi
}

try https://example.com/ curl --max-time 20 https://example.com/
try https://unlisted.example/ curl --max-time 20 https://unlisted.example/
try /tmp/file touch /tmp/file
try /etc/file touch /etc/file

echo
curl --silent http://ringwall.internal/
