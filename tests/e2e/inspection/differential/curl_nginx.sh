#!/bin/sh
set -eu

# Prints each head with its headers in order of name, the digest of the body, and curl's exit code.
show() {
    code=0
    : > body
    curl --silent "$version" -H "X-Api-Key: $KEY" --dump-header head --output body "$@" || code=$?
    grep ^HTTP head || true
    grep -viE '^(HTTP|date:|connection: keep-alive|keep-alive:)' head | sort
    echo "$(sha256sum < body) exit $code"
}

head -c 5000000 /dev/zero > upload
url=https://$HOST
for version in --http1.1 --http2; do
    show "$url/file"
    show --head "$url/file" | grep -v exit
    show --range 10-99 "$url/file"
    show -H "If-None-Match: *" "$url/file"
    show "$url/empty"
    show --location "$url/moved"
    show "$url/missing"
    show --upload-file upload "$url/small"
    # A refusal that comes before the body must arrive every time, whether or not curl waits for it.
    for expect in 100-continue ''; do
        for _ in $(seq 15); do
            show -H "Expect: $expect" --upload-file upload "$url/denied" | grep -E '^HTTP|exit'
        done | sort | uniq -c
    done
done
version=--http1.1
show "$url/drop"
